// The history's tables, and their versions. docs/history.md describes them.
#pragma once

#include "history/store/database.h"

namespace kingpost {

/// Brings an empty or older file up to today's format, in one transaction. Throws Error, having
/// changed nothing, if it is newer or belongs to another program.
void upgrade_history(SQLite::Database& database, const std::string& name);

}  // namespace kingpost
