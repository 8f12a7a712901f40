#include "client/cli/run_files.h"

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "client/cli/field_text.h"
#include "core/base/budget.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/calibrate/calibrate.h"
#include "core/hardware/catalog.h"
#include "core/training/job.h"
#include "formats/csv.h"
#include "formats/files.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/message.h"
#include "meshplan/v1/jobs.pb.h"
#include "service/job_reading.h"

namespace meshplan::cli {
namespace {

using ::google::protobuf::FieldDescriptor;
using ::google::protobuf::Message;
using Cells = std::map<std::string, std::string>;  // By column; none is empty.

constexpr std::string_view kOwnColumns[] = {"config", "step_seconds",
                                            "peak_gib", "outcome"};

// Null if the column is no field of the API.
const FieldDescriptor* FieldOf(std::string_view column) {
  if (absl::ConsumePrefix(&column, "lora_"))
    return v1::Lora::descriptor()->FindFieldByName(column);
  for (const auto* type :
       {v1::Cluster::descriptor(), v1::Training::descriptor(),
        v1::Parallelism::descriptor()}) {
    const FieldDescriptor* field = type->FindFieldByName(column);
    if (field != nullptr && field->message_type() == nullptr) return field;
  }
  return nullptr;
}

Message& PartOf(const FieldDescriptor& field, v1::EstimateJobRequest& request) {
  const auto* type = field.containing_type();
  if (type == v1::Cluster::descriptor()) return *request.mutable_cluster();
  if (type == v1::Training::descriptor()) return *request.mutable_training();
  if (type == v1::Lora::descriptor())
    return *request.mutable_training()->mutable_lora();
  return *request.mutable_parallelism();
}

absl::StatusOr<std::string> ReadConfig(
    const std::string& name, const std::vector<std::string>& folders) {
  for (const std::string& folder : folders) {
    for (const char* ending : {"", ".json", "/config.json"}) {
      const std::filesystem::path path =
          std::filesystem::path(folder) / (name + ending);
      if (std::error_code error; std::filesystem::is_regular_file(path, error))
        return ReadText(path);
    }
  }
  return InvalidArgument("config: there is no ", Quote(name),
                         " beside the table or in --configs");
}

absl::StatusOr<std::optional<double>> Measure(const Cells& cells,
                                              const char* column, double unit) {
  const auto cell = cells.find(column);
  if (cell == cells.end()) return std::nullopt;
  if (double value; absl::SimpleAtod(cell->second, &value) && value > 0)
    return value * unit;
  return InvalidArgument(column, ": ", Quote(cell->second),
                         " is not a number above 0");
}

absl::StatusOr<calibrate::Run> ReadRun(Cells& cells,
                                       const std::vector<std::string>& folders,
                                       const hardware::Catalog& catalog,
                                       Budget& budget) {
  v1::EstimateJobRequest request;
  for (const auto& [column, cell] : cells) {
    const FieldDescriptor* field = FieldOf(column);
    if (field == nullptr) continue;
    // A comma would need quotes, so lists may be joined by plus signs. pandas
    // writes 8.0 for 8 in a column that has a blank.
    const absl::Status status =
        SetField(PartOf(*field, request), *field,
                 field->is_repeated() ? absl::StrReplaceAll(cell, {{"+", ","}})
                 : field->cpp_type() == FieldDescriptor::CPPTYPE_STRING
                     ? cell
                     : std::string(absl::StripSuffix(cell, ".0")));
    if (!status.ok()) return InvalidArgument(column, ": ", status.message());
  }
  MP_ASSIGN_OR_RETURN(*request.mutable_model()->mutable_config_json(),
                      ReadConfig(cells["config"], folders));
  MP_ASSIGN_OR_RETURN(
      training::Job job,
      ReadJob(request.model(), request.cluster(), request.training(),
              request.parallelism(), catalog, budget));
  calibrate::Run run = {std::move(job)};
  MP_ASSIGN_OR_RETURN(run.step_seconds, Measure(cells, "step_seconds", 1));
  MP_ASSIGN_OR_RETURN(run.peak_bytes, Measure(cells, "peak_gib", 1 << 30));
  MP_RETURN_IF_ERROR(CheckRun(run, budget));
  return run;
}

}  // namespace

absl::Status RunFiles::Read(const std::string& path,
                            const std::vector<std::string>& config_folders,
                            const hardware::Catalog& catalog, Budget& budget) {
  MP_ASSIGN_OR_RETURN(const std::string text, ReadText(path));
  absl::StatusOr<std::vector<CsvRow>> rows = ParseCsv(text);
  if (!rows.ok()) return InFile(path, rows.status());
  std::vector<std::string> columns =
      rows->empty() ? std::vector<std::string>() : rows->front().cells;
  for (std::string& column : columns) {
    column = absl::StrReplaceAll(absl::AsciiStrToLower(column),
                                 {{" ", "_"}, {"-", "_"}});
  }
  for (const char* needed :
       {"config", "accelerator", "node_count", "step_seconds"}) {
    if (std::ranges::count(columns, needed) > 0) continue;
    return InFile(path, InvalidArgument("the first line has no column ", needed,
                                        " between its commas"));
  }
  for (const std::string& column : columns) {
    if (FieldOf(column) == nullptr &&
        std::ranges::count(kOwnColumns, column) == 0) {
      if (!column.empty()) ignored_columns.insert(column);
    } else if (std::ranges::count(columns, column) > 1) {
      return InFile(path, InvalidArgument("has the column ", column, " twice"));
    }
  }
  std::vector<std::string> folders = config_folders;
  folders.push_back(std::filesystem::path(path).parent_path());
  for (const CsvRow& row : std::span(*rows).subspan(1)) {
    const std::string place = absl::StrCat(path, ":", row.line);
    if (row.cells.size() != columns.size()) {
      bad_rows.push_back(absl::StrCat(place, ": has ", row.cells.size(),
                                      " cells for ", columns.size(),
                                      " columns"));
      continue;
    }
    Cells cells;
    for (size_t i = 0; i < columns.size(); ++i) {
      if (!row.cells[i].empty()) cells[columns[i]] = row.cells[i];
    }
    if (cells.contains("outcome") &&
        !absl::EqualsIgnoreCase(cells["outcome"], "ran")) {
      ++failed_runs;
      continue;
    }
    absl::StatusOr<calibrate::Run> run =
        ReadRun(cells, folders, catalog, budget);
    if (absl::IsResourceExhausted(run.status()))
      return InFile(place, run.status());
    if (run.ok()) {
      runs.push_back(*std::move(run));
      places.push_back(place);
    } else {
      bad_rows.push_back(absl::StrCat(place, ": ", run.status().message()));
    }
  }
  return absl::OkStatus();
}

}  // namespace meshplan::cli
