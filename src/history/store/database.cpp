#include "history/store/database.h"

#include <SQLiteCpp/Backup.h>
#include <sqlite3.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <system_error>
#include <thread>

#include "base/error.h"

namespace kingpost::sql {
namespace {

/// SQLite's own handler backs off to long sleeps, and so starves whoever has waited longest.
int wait_for_lock(void* /*context*/, int tries) {
  constexpr std::chrono::milliseconds pause{5};
  constexpr std::chrono::seconds patience{30};
  std::this_thread::sleep_for(pause);
  return tries * pause < patience ? 1 : 0;
}

}  // namespace

SQLite::Database open(const std::filesystem::path& path) {
  // An absolute path cannot be taken for ":memory:" or a URI.
  const std::filesystem::path file = absolute(path);
  // SQLite's message would not say why.
  if (access(file.c_str(), R_OK) != 0 &&
      (errno != ENOENT || access(file.parent_path().c_str(), W_OK) != 0)) {
    fail(ErrorKind::runtime, "cannot open the history {}: {}", path.string(),
         std::generic_category().message(errno));
  }
  SQLite::Database database(file.string(),
                            SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX);
  sqlite3_busy_handler(database.getHandle(), wait_for_lock, nullptr);
  return database;
}

bool copy_if_read_only(SQLite::Database& database) {
  if (sqlite3_db_readonly(database.getHandle(), "main") != 1) return false;
  SQLite::Database copy("", SQLITE_OPEN_READWRITE);  // A temporary file, which SQLite removes.
  const int status = SQLite::Backup(copy, database).executeStep();
  if (status != SQLITE_DONE) throw SQLite::Exception(sqlite3_errstr(status), status);
  database = std::move(copy);
  return true;
}

void raise(const SQLite::Exception& error, const std::string& file) {
  const int code = error.getErrorCode();
  if (code == SQLITE_NOTADB) reject("{} is not a history: it is not an SQLite file", file);
  if (code == SQLITE_CORRUPT) reject("the history {} is damaged", file);
  fail(ErrorKind::runtime, "cannot use the history {}: {}", file, error.what());
}

}  // namespace kingpost::sql
