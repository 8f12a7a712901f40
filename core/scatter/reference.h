#ifndef MESHPLAN_CORE_SCATTER_REFERENCE_H_
#define MESHPLAN_CORE_SCATTER_REFERENCE_H_

#include <string>
#include <string_view>

#include "core/scatter/problem.h"

namespace meshplan::scatter {

// Select-and-scatter written as its definition reads, for tests to compare
// with.
std::string ReferenceSelectAndScatter(const ScatterProblem& problem,
                                      std::string_view operand,
                                      std::string_view source);

}  // namespace meshplan::scatter

#endif  // MESHPLAN_CORE_SCATTER_REFERENCE_H_
