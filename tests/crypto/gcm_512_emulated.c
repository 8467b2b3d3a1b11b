#include "tests/crypto/emulate512.h"

#include "crypto/wide/gcm/gcm_512.c" // NOLINT(bugprone-suspicious-include)
