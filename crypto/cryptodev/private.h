/* What the files of this folder share. */
#pragma once

#include <rte_cryptodev.h>
#include <rte_spinlock.h>
#include <stdatomic.h>

#include "crypto/cryptodev/cryptodev.h"
#include "crypto/key.h"

#define QUEUE_DESCRIPTORS 2048
#define NAME_MAX_LENGTH RTE_CRYPTODEV_NAME_MAX_LEN

/* Follows DPDK's own part of an operation, where a device can read it. */
struct operation {
	uint8_t iv[16];
	uint8_t associated[32];
	struct cryptodev_batch *batch;
	struct crypto_job *job;
	_Atomic bool is_back;
};

#define OPERATION_OFFSET \
	RTE_ALIGN_CEIL(sizeof(struct rte_crypto_op) + sizeof(struct rte_crypto_sym_op), 16)
#define IV_OFFSET (OPERATION_OFFSET + offsetof(struct operation, iv))

/* Whoever holds the lock collects for all who use the queue. Nobody waits for it. */
struct queue {
	alignas(64) rte_spinlock_t lock;
	unsigned out; /* operations taken and not yet returned */
	uint16_t id;
};

struct device {
	uint8_t id;
	bool started;
	unsigned queue_count;
	struct queue *queues;
};

enum support {
	SUPPORT_UNTRIED,
	SUPPORT_PROVEN,
	SUPPORT_NONE,
};

struct cryptodev {
	struct device devices[CRYPTODEV_DEVICES_MAX];
	unsigned device_count;
	_Atomic bool given_up;
	struct rte_mempool *operations, *sessions, *trial_buffers;
	char names[CRYPTODEV_DEVICES_MAX * (NAME_MAX_LENGTH + 2)];

	/* By cipher, integrity algorithm or none, ESN and direction. */
	uint8_t support[ALGORITHMS_MAX][ALGORITHMS_MAX + 1][2][2];
	bool told_of_shortage;
};

struct cryptodev_session {
	struct cryptodev *owner;
	void *on_device[];
};

/* What a session is made from. */
struct keying {
	const struct crypto_suite *suite;
	enum crypto_direction direction;
	const uint8_t *cipher_key, *integrity_key;
};

/* session.c. Whether the device says that it can run the suite. */
bool device_offers(const struct device *device, const struct crypto_suite *suite);
/* NULL if any device refuses. */
struct cryptodev_session *session_open(struct cryptodev *cryptodev, struct keying keying);
