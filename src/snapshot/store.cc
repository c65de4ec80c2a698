#include "snapshot/store.h"
