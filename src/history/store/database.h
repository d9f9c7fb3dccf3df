// Opening the history's file, querying it, and putting SQLite's errors into a user's words.
#pragma once

#include <SQLiteCpp/Database.h>
#include <SQLiteCpp/Transaction.h>
#include <SQLiteCpp/VariadicBind.h>

#include <cstdint>
#include <filesystem>
#include <string>

namespace kingpost::sql {

/// Creates the file if it is missing. Nothing in it is read or written yet.
SQLite::Database open(const std::filesystem::path& path);

/// If the file cannot be written, goes on with a copy that nothing keeps, and returns true.
bool copy_if_read_only(SQLite::Database& database);

/// Values reach SQL only as bound parameters.
template <class... Values>
SQLite::Statement query(const SQLite::Database& database, const char* text,
                        const Values&... values) {
  SQLite::Statement statement(database, text);
  if constexpr (sizeof...(values) > 0) SQLite::bind(statement, values...);
  return statement;
}

/// The first column of the first row, or 0 if there is none.
template <class... Values>
std::int64_t integer(const SQLite::Database& database, const char* text, const Values&... values) {
  SQLite::Statement statement = query(database, text, values...);
  return statement.executeStep() ? statement.getColumn(0).getInt64() : 0;
}

/// Throws Error: `invalid_argument` if the file is no sound database, and otherwise `runtime`, for
/// what may pass, such as a full disk.
[[noreturn]] void raise(const SQLite::Exception& error, const std::string& file);

}  // namespace kingpost::sql
