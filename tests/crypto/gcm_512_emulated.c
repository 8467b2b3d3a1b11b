#include "tests/crypto/emulate512.h"

#include "crypto/wide/gcm_512.c" // NOLINT(bugprone-suspicious-include)
