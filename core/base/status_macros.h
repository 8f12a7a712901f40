#ifndef MESHPLAN_CORE_BASE_STATUS_MACROS_H_
#define MESHPLAN_CORE_BASE_STATUS_MACROS_H_

#define MP_RETURN_IF_ERROR(expression)                            \
  do {                                                            \
    if (absl::Status mp_status = (expression); !mp_status.ok()) { \
      return mp_status;                                           \
    }                                                             \
  } while (false)

#define MP_CONCAT_INNER(a, b) a##b
#define MP_CONCAT(a, b) MP_CONCAT_INNER(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define MP_ASSIGN_OR_RETURN(target, ...)                        \
  auto MP_CONCAT(mp_result_, __LINE__) = (__VA_ARGS__);         \
  if (!MP_CONCAT(mp_result_, __LINE__).ok()) {                  \
    return std::move(MP_CONCAT(mp_result_, __LINE__)).status(); \
  }                                                             \
  target = *std::move(MP_CONCAT(mp_result_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)

#endif  // MESHPLAN_CORE_BASE_STATUS_MACROS_H_
