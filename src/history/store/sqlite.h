// SQLite's handles, as objects that throw Error. Values reach SQL only as bound parameters.
#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <variant>

struct sqlite3;
struct sqlite3_stmt;

namespace kingpost::sql {

using Value = std::variant<std::nullptr_t, std::int64_t, std::string_view>;

class Database;

/// The answer to a query, one row at a time.
class Rows {
 public:
  Rows(const Database& database, sqlite3_stmt* statement)
      : database_(database), statement_(statement) {}
  Rows(const Rows&) = delete;
  Rows& operator=(const Rows&) = delete;
  ~Rows();

  /// Moves to the first row, then to each later one. False when there is none.
  bool next();
  std::int64_t integer(int column) const;
  std::string text(int column) const;

 private:
  const Database& database_;
  sqlite3_stmt* statement_;
};

class Database {
 public:
  /// Creates the file if it is missing. Nothing in it is read or written yet.
  explicit Database(const std::filesystem::path& path);
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;
  ~Database();

  const std::string& name() const { return name_; }

  /// If the file cannot be written, goes on with a copy that nothing keeps, and returns true.
  bool copy_if_read_only();

  /// Runs any number of statements.
  void script(const std::string& text);
  /// `text` is a literal, and is compiled only once.
  Rows query(const char* text, std::initializer_list<Value> values = {});
  /// Returns the number of rows changed.
  std::int64_t change(const char* text, std::initializer_list<Value> values = {});
  /// The first column of the first row, or 0 if there is none.
  std::int64_t integer(const char* text, std::initializer_list<Value> values = {});

  /// Throws the last error: `invalid_argument` if the file is no sound database, and otherwise
  /// `runtime`, for what may pass, such as a full disk.
  [[noreturn]] void raise() const;

 private:
  friend class Transaction;

  std::string name_;
  sqlite3* handle_ = nullptr;
  std::map<const char*, sqlite3_stmt*> statements_;
};

/// Undoes its changes unless it is committed. A writer waits for its turn here.
class Transaction {
 public:
  enum class Kind { read, write };

  Transaction(Database& database, Kind kind);
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction();

  void commit() { database_.script("COMMIT"); }

 private:
  Database& database_;
};

}  // namespace kingpost::sql
