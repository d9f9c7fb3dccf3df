// The `tokenizers` package has an Oniguruma that knows Unicode 16, and Debian 12's knows 14.
#pragma once

#include <oniguruma.h>

namespace kingpost::llama {

/// Oniguruma's UTF-8, in which classes such as \p{L} and \w hold what they do in Unicode 16.
OnigEncoding unicode16_encoding();

}  // namespace kingpost::llama
