/* Moved: include base/json_text.h. */
#include "base/json_text.h"
