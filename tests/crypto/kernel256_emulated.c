#include "tests/crypto/emulate256.h"

#include "crypto/wide/kernel256.c" // NOLINT(bugprone-suspicious-include)
