#include "core/scatter/convert_kernel.h"

#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/scatter/element.h"
#include "core/scatter/prefetcher.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/scatter/convert_kernel.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace meshplan::scatter::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Highway's stand-ins for missing float16 instructions do not.
template <typename T>
constexpr bool kConvertsExactly =
    !std::is_same_v<T, hwy::float16_t> || HWY_TARGET != HWY_SSE2;

// As Narrow(), to the bit.
template <typename T, class D>
HWY_INLINE auto NarrowLanes(D d, hn::Vec<D> sums) {
  if constexpr (std::is_floating_point_v<Wide<T>>) {
    sums = hn::IfThenElse(hn::IsNaN(sums),
                          hn::Set(d, std::numeric_limits<Wide<T>>::quiet_NaN()),
                          sums);
  }
  if constexpr (sizeof(T) == 2) {
    return hn::BitCast(hn::Rebind<uint16_t, D>(),
                       hn::DemoteTo(hn::Rebind<T, D>(), sums));
  } else {
    return sums;
  }
}

template <typename T>
void Drain(void* sums_begin, int64_t count, const void* init_value,
           void* result_begin, bool bypass_cache, Prefetcher& ahead) {
  auto* HWY_RESTRICT sums = static_cast<Wide<T>*>(sums_begin);
  auto* HWY_RESTRICT result = static_cast<T*>(result_begin);
  const Wide<T> init = *static_cast<const Wide<T>*>(init_value);
  const hn::ScalableTag<Wide<T>> d;
  const int64_t lanes = hn::Lanes(d);
  int64_t i = 0;
  const auto drain_one = [&] {
    result[i] = Narrow<T>(std::exchange(sums[i], init));
  };
  if constexpr (kConvertsExactly<T>) {
    for (; i < count &&
           reinterpret_cast<uintptr_t>(result + i) % (lanes * sizeof(T)) != 0;
         ++i) {
      drain_one();
    }
    Prefetcher operand = ahead;
    for (; i + lanes <= count; i += lanes) {
      operand.Step();
      const auto narrow = NarrowLanes<T>(d, hn::LoadU(d, sums + i));
      hn::StoreU(hn::Set(d, init), d, sums + i);
      const hn::DFromV<std::remove_const_t<decltype(narrow)>> narrow_d;
      auto* to = reinterpret_cast<hn::TFromD<decltype(narrow_d)>*>(result + i);
      if (bypass_cache && lanes * sizeof(T) >= 16) {
        hn::Stream(narrow, narrow_d, to);
      } else {
        hn::Store(narrow, narrow_d, to);
      }
    }
    ahead = operand;
  }
  for (; i < count; ++i) drain_one();
}

template <typename T>
void WidenAll(const void* values_begin, int64_t count,
              float* HWY_RESTRICT wide) {
  const auto* HWY_RESTRICT values = static_cast<const T*>(values_begin);
  const hn::ScalableTag<float> d;
  const int64_t lanes = hn::Lanes(d);
  int64_t i = 0;
  for (; kConvertsExactly<T> && i + lanes <= count; i += lanes) {
    hn::StoreU(
        hn::PromoteTo(d, hn::LoadU(hn::Rebind<T, decltype(d)>(), values + i)),
        d, wide + i);
  }
  for (; i < count; ++i) wide[i] = Widen(values[i]);
}

}  // namespace

WidenKernel FindWidenKernel(ElementType type) {
  return type == ElementType::kFloat16 ? WidenAll<hwy::float16_t>
                                       : WidenAll<hwy::bfloat16_t>;
}

DrainKernel FindDrainKernel(ElementType type) {
  return VisitElementType(
      type, []<typename T>(T) -> DrainKernel { return Drain<T>; });
}

}  // namespace meshplan::scatter::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace meshplan::scatter {

HWY_EXPORT(FindDrainKernel);
HWY_EXPORT(FindWidenKernel);

WidenKernel WidenKernelFor(ElementType type) {
  return HWY_DYNAMIC_DISPATCH(FindWidenKernel)(type);
}

DrainKernel DrainKernelFor(ElementType type) {
  return HWY_DYNAMIC_DISPATCH(FindDrainKernel)(type);
}

}  // namespace meshplan::scatter
#endif
