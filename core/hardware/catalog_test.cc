#include "core/hardware/catalog.h"

#include <string>
#include <utility>

#include "absl/strings/str_replace.h"
#include "core/hardware/calibration.h"
#include "core/testing/testing.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace meshplan::hardware {
namespace {

constexpr char kProfile[] =
    R"({"format_version": 1, "name": " Lab-GPU", "aliases": ["h100"],
    "chip": "Hopper", "flops": 5e14, "memory_mib": 65536, "memory_bandwidth": 2e12,
    "nvlink_bandwidth": 1e11, "network_bandwidth": 25e9, "host_bandwidth": 32e9,
    "devices_per_node": 4})";

TEST(CatalogTest, KnowsTheNamesOfLabelsAndOfSlurm) {
  const std::pair<const char*, const char*> cases[] = {
      {" H100-80GB ", "h100-80gb"},
      {"NVIDIA-H100-80GB-HBM3", "h100-80gb"},
      {"nvidia-h100-mega-80gb", "h100-80gb"},
      {"gpu:h100:8", "h100-80gb"},
      {"NVIDIA-H100-PCIe", "h100-pcie-80gb"},
      {"nvidia_h100_nvl", "h100-nvl-94gb"},
      {"NVIDIA-A100-SXM4-40GB", "a100-40gb"},
      {"nvidia-tesla-a100", "a100-40gb"},
      {"nvidia-a100-80gb", "a100-80gb"},
      {"NVIDIA A100 80GB PCIe", "a100-pcie-80gb"},
      {"NVIDIA-H200", "h200-141gb"},
      {"nvidia-b200", "b200-180gb"},
      {"NVIDIA-B300-SXM6-AC", "b300"},
      {"NVIDIA-GB200", "gb200"},
      {"NVIDIA-GB300", "gb300"},
      {"NVIDIA-L40S", "l40s"},
      {"AMD_Instinct_MI300X_OAM", "mi300x"},
      {"gpu:mi300a:4", "mi300a"},
      {"AMD Instinct MI325X", "mi325x"}};
  for (const auto& [name, profile] : cases) {
    const auto found = Catalog::BuiltIn().Find(name);
    ASSERT_TRUE(found.ok()) << found.status();
    EXPECT_EQ((*found)->name, profile) << name;
  }
}

TEST(CatalogTest, GuessesNoDevice) {
  EXPECT_THAT(Catalog::BuiltIn().Find("a100"),
              IsInvalid("could be a100-40gb or a100-80gb"));
  for (const char* name :
       {"", "nvidia", "l40", "NVIDIA-H200-NVL", "NVIDIA-A100-PCIE-40GB",
        "h100-96gb", "NVIDIA-H100-80GB-HBM3-MIG-3g.40gb",
        "NVIDIA-H100-80GB-HBM3-SHARED"}) {
    EXPECT_THAT(Catalog::BuiltIn().Find(name), IsInvalid("is not one of"))
        << name;
  }
}

TEST(CatalogTest, TakesAnOperatorsDevice) {
  Catalog catalog;
  ASSERT_TRUE(catalog.AddAccelerator(kProfile).ok());
  EXPECT_EQ(catalog.Find("lab-gpu").value()->devices_per_node, 4);
  EXPECT_EQ(catalog.Find("h100").value()->name, "lab-gpu");
  EXPECT_NE(catalog.identity(), Catalog::BuiltIn().identity());
  ASSERT_TRUE(
      catalog
          .AddAccelerator(absl::StrReplaceAll(kProfile, {{"Lab-GPU", "l40s"}}))
          .ok());
  EXPECT_EQ(catalog.Find("l40s").value()->capacities.flops, 5e14);
}

TEST(CatalogTest, NamesTheFaultOfAProfile) {
  const char* cases[][3] = {
      {"\"flops\"", "\"flop\"", "'flop': is no key"},
      {"5e14", "\"fast\"", "flops: must be a number"},
      {"5e14", "500", "flops: must be a number from 1e+09"},
      {": 4}", ": 4.5}", "must be whole"},
      {"Hopper", "volta", "is not one of ampere"},
      {" Lab-GPU", "a\\nb", "name: must be a name"},
      {"version\": 1", "version\": 2", "format_version 1"}};
  for (const auto& [from, to, message] : cases) {
    EXPECT_THAT(
        Catalog().AddAccelerator(absl::StrReplaceAll(kProfile, {{from, to}})),
        IsInvalid(message));
  }
  EXPECT_THAT(Catalog().AddAccelerator("[1]"), IsInvalid("is no accelerator"));
}

TEST(CalibrationTest, KeepsItsIdentityThroughAFile) {
  Calibration calibration = Calibration::BuiltIn();
  EXPECT_EQ(Calibration::Parse(calibration.ToJson())->identity,
            calibration.identity);
  calibration.straggling *= 2;
  EXPECT_NE(Calibration::Parse(calibration.ToJson())->identity,
            calibration.identity);
}

TEST(CalibrationTest, RefusesWhatWouldGiveNonsense) {
  Calibration calibration = Calibration::BuiltIn();
  EXPECT_THAT(Calibration::Parse(absl::StrReplaceAll(
                  calibration.ToJson(), {{"straggling", "other"}})),
              IsInvalid("straggling"));
  calibration.measured[0].ratio = {2, 3};
  EXPECT_THAT(Calibration::Parse(calibration.ToJson()),
              IsInvalid("out of order"));
  calibration.network_efficiency = 0;
  EXPECT_THAT(Calibration::Parse(calibration.ToJson()),
              IsInvalid("network_efficiency"));
}

}  // namespace
}  // namespace meshplan::hardware
