#include "tests/crypto/emulate256.h"

#include "crypto/wide/gcm/gcm_256.c" // NOLINT(bugprone-suspicious-include)
