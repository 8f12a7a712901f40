#ifndef MESHPLAN_CORE_MODEL_MODEL_CLASS_H_
#define MESHPLAN_CORE_MODEL_MODEL_CLASS_H_

#include "core/model/architecture.h"
#include "core/model/config_reader.h"
#include "core/model/families/family.h"

namespace meshplan::model {

// What a model's head is for.
enum class Task { kGeneration, kBare, kSequenceClass, kTokenClass };

// The class that `architectures` and `auto_map` name; without them, the one
// that generates text. Any class that `family` does not list is a fault, since
// its tensors cannot be known.
Task ReadTask(ConfigReader& config, const Family& family);

// Gives a model that generates text the head of `task`. A head that is tied
// loses its weight.
void ReplaceHead(ConfigReader& config, Task task, Architecture& model);

}  // namespace meshplan::model

#endif  // MESHPLAN_CORE_MODEL_MODEL_CLASS_H_
