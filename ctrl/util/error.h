/* A function that can fail writes the cause, as one line, to a buffer of this size. */
#pragma once

#define CONFIG_ERROR_MAX 512
