#include "history/store/sqlite.h"

#include <sqlite3.h>

#include <chrono>
#include <system_error>
#include <thread>
#include <utility>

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

int bind(sqlite3_stmt* statement, int place, const Value& value) {
  if (const auto* number = std::get_if<std::int64_t>(&value)) {
    return sqlite3_bind_int64(statement, place, *number);
  }
  if (const auto* text = std::get_if<std::string_view>(&value)) {
    return sqlite3_bind_text64(statement, place, text->empty() ? "" : text->data(), text->size(),
                               SQLITE_TRANSIENT, SQLITE_UTF8);  // NOLINT(performance-no-int-to-ptr)
  }
  return sqlite3_bind_null(statement, place);
}

}  // namespace

Rows::~Rows() { sqlite3_reset(statement_); }

bool Rows::next() {
  const int status = sqlite3_step(statement_);
  if (status != SQLITE_ROW && status != SQLITE_DONE) database_.raise();
  return status == SQLITE_ROW;
}

std::int64_t Rows::integer(int column) const { return sqlite3_column_int64(statement_, column); }

std::string Rows::text(int column) const {
  const auto* bytes = reinterpret_cast<const char*>(sqlite3_column_text(statement_, column));
  return bytes == nullptr ? "" : std::string(bytes, sqlite3_column_bytes(statement_, column));
}

Database::Database(const std::filesystem::path& path) : name_(path.string()) {
  // An absolute path cannot be taken for ":memory:" or a URI.
  if (sqlite3_open_v2(absolute(path).c_str(), &handle_,
                      SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX,
                      nullptr) != SQLITE_OK) {
    const int cause = sqlite3_system_errno(handle_);
    sqlite3_close(handle_);
    fail(ErrorKind::runtime, "cannot open the history {}: {}", name_,
         std::generic_category().message(cause));
  }
  sqlite3_busy_handler(handle_, wait_for_lock, nullptr);
}

Database::~Database() {
  for (const auto& [text, statement] : statements_) sqlite3_finalize(statement);
  sqlite3_close(handle_);
}

bool Database::copy_if_read_only() {
  if (sqlite3_db_readonly(handle_, "main") != 1) return false;
  sqlite3* copy = nullptr;
  sqlite3_open("", &copy);  // A temporary file, which SQLite removes.
  sqlite3_backup* backup = sqlite3_backup_init(copy, "main", handle_, "main");
  const int status = backup == nullptr ? SQLITE_NOMEM : sqlite3_backup_step(backup, -1);
  sqlite3_backup_finish(backup);
  for (const auto& [text, statement] : std::exchange(statements_, {})) sqlite3_finalize(statement);
  sqlite3_close(std::exchange(handle_, copy));
  if (status != SQLITE_DONE) {
    fail(ErrorKind::runtime, "cannot use the history {}: {}", name_, sqlite3_errstr(status));
  }
  return true;
}

void Database::script(const std::string& text) {
  if (sqlite3_exec(handle_, text.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) raise();
}

Rows Database::query(const char* text, std::initializer_list<Value> values) {
  sqlite3_stmt*& statement = statements_[text];
  if (statement == nullptr &&
      sqlite3_prepare_v2(handle_, text, -1, &statement, nullptr) != SQLITE_OK) {
    raise();
  }
  int place = 0;
  for (const Value& value : values) {
    if (sql::bind(statement, ++place, value) != SQLITE_OK) raise();
  }
  return {*this, statement};
}

std::int64_t Database::change(const char* text, std::initializer_list<Value> values) {
  query(text, values).next();
  return sqlite3_changes(handle_);
}

std::int64_t Database::integer(const char* text, std::initializer_list<Value> values) {
  Rows rows = query(text, values);
  return rows.next() ? rows.integer(0) : 0;
}

void Database::raise() const {
  const int code = sqlite3_errcode(handle_);
  if (code == SQLITE_NOTADB) reject("{} is not a history: it is not an SQLite file", name_);
  if (code == SQLITE_CORRUPT) reject("the history {} is damaged", name_);
  fail(ErrorKind::runtime, "cannot use the history {}: {}", name_, sqlite3_errmsg(handle_));
}

Transaction::Transaction(Database& database, Kind kind) : database_(database) {
  database_.script(kind == Kind::write ? "BEGIN IMMEDIATE" : "BEGIN");
}

Transaction::~Transaction() {
  if (sqlite3_get_autocommit(database_.handle_) == 0) {
    sqlite3_exec(database_.handle_, "ROLLBACK", nullptr, nullptr, nullptr);
  }
}

}  // namespace kingpost::sql
