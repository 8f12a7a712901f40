#ifndef MESHPLAN_CORE_MODEL_KEY_SPELLING_H_
#define MESHPLAN_CORE_MODEL_KEY_SPELLING_H_

#include <string_view>

namespace meshplan::model {

// Whether somebody who wrote `written` in a config probably meant the size
// `key`: in another letter case, with a slip of the hand, or by the name that
// another library has for it.
bool CouldMean(std::string_view written, std::string_view key);

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_KEY_SPELLING_H_
