// One reader for each format. A reader throws only if the file as a whole cannot be used.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "suites/field.h"
#include "suites/suite_builder.h"
#include "suites/table.h"

namespace kingpost {

struct LoadOptions;

/// Finds the format of a file's bytes, and calls its reader.
void read_suite_text(std::string_view bytes, const LoadOptions& options, SuiteBuilder& builder);

/// kingpost's own format. `settings` are those of `--set`.
bool is_native_suite(const Field& root);
void read_native_suite(const Field& root, const std::vector<std::string>& settings,
                       SuiteBuilder& builder);

/// The `bench.json` of Hugging Face's WebGPU kernels. `op` is that of `--op`, or empty.
bool is_bench_json(const Field& root);
void read_bench_json(const Field& root, const std::string& op, SuiteBuilder& builder);

/// NKIBench's `summary.json`.
bool is_nkibench_summary(const Field& root);
void read_nkibench_summary(const Field& root, SuiteBuilder& builder);

/// A KernelIndex record, or a list of them.
bool is_kernelindex_records(const Field& root);
void read_kernelindex_records(const Field& root, const LoadOptions& options, SuiteBuilder& builder);

/// The problem list of AMD's kernel-benchmark. Its cases are added smallest first.
bool is_amd_problem_list(const Field& root);
void read_amd_problem_list(const Field& root, SuiteBuilder& builder);
/// That project's results, with their times.
bool is_amd_table(const Table& table);
void read_amd_table(const Table& table, SuiteBuilder& builder);

/// The results of IRON's tests.
bool is_iron_table(const Table& table);
void read_iron_table(const Table& table, SuiteBuilder& builder);

/// IRON's test names, with any prose between them.
bool has_iron_names(std::string_view text);
void read_iron_names(std::string_view text, SuiteBuilder& builder);

}  // namespace kingpost
