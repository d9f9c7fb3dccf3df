#include "text/encoding.h"

#include <unicode/ucnv.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <limits>

#include "base/error.h"

namespace kingpost {

std::string to_utf8(std::string_view bytes) {
  if (bytes.size() >= std::numeric_limits<std::int32_t>::max()) {
    reject("the file is over the size limit of 2 GiB");
  }
  const auto size = static_cast<std::int32_t>(bytes.size());
  UErrorCode status = U_ZERO_ERROR;
  std::int32_t mark = 0;
  const char* stated = ucnv_detectUnicodeSignature(bytes.data(), size, &mark, &status);
  const char* encoding = stated != nullptr ? stated : "UTF-8";
  const icu::LocalUConverterPointer from(ucnv_open(encoding, &status));
  ucnv_setToUCallBack(from.getAlias(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr, &status);
  std::u16string units(size, 0);
  const std::int32_t count =
      ucnv_toUChars(from.getAlias(), units.data(), size, bytes.data() + mark, size - mark, &status);
  std::string text;
  icu::UnicodeString(/*isTerminated=*/0, units.data(), std::min(count, size)).toUTF8String(text);

  const std::size_t zero = text.find('\0');
  if (zero == std::string::npos && U_SUCCESS(status) != 0) return text;
  const auto line = 1 + std::ranges::count(std::string_view(text).substr(0, zero), '\n');
  if (zero != std::string::npos ||
      (stated == nullptr && bytes.find('\0') != std::string_view::npos)) {
    reject(
        "line {}: a zero byte; this is not a text file, or is UTF-16 with no byte-order mark. Save "
        "it as UTF-8",
        line);
  }
  reject("line {}: not valid {} text; {}", line, encoding,
         stated != nullptr ? "the file is damaged or cut short"
                           : "if its encoding is another, such as Windows-1252, save it as UTF-8");
}

}  // namespace kingpost
