// Asking git where code came from. Without git or a repository, the answers are empty.
#pragma once

#include <string>

#include "history/run.h"

namespace kingpost::cli {

/// Of the repository that holds `folder`. Files that git does not track leave it clean.
Revision folder_revision(const std::string& folder);
/// The same for the repository that holds a file, which is dirty if git has yet to be told of it.
Revision file_revision(const std::string& file);

/// The top of the working tree that holds `folder`.
std::string repository_folder(const std::string& folder);

/// The commit that a name such as `main` or `HEAD~2` means in that folder.
std::string resolve_commit(const std::string& name, const std::string& folder = ".");

}  // namespace kingpost::cli
