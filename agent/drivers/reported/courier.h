/* The former name of forwarder.h. */
#include "drivers/reported/forwarder.h"

#define courier_sweep forwarder_sweep
