/*
 * ESP's jobs on DPDK's crypto devices. A batch is handed over and comes back later, its operations
 * in any order. What has no session here is the caller's to run on a crypto_engine.
 */
#pragma once

#include <sched.h>

#include "crypto/crypto.h"

#define CRYPTODEV_SCHEDULER "crypto_scheduler" /* how such a device's name begins */
#define CRYPTODEV_DEVICES_MAX 16
#define CRYPTODEV_BATCHES 16		/* that one worker may have out */
#define CRYPTODEV_PATIENCE_SECONDS 5ull /* for an operation, before the devices are given up */
#define CRYPTODEV_NOTE_MAX 256

struct cryptodev;	  /* all of the process's devices */
struct cryptodev_session; /* one key, on each of them */
struct cryptodev_batch;	  /* belongs to one thread at a time */
struct rte_mbuf;

/* The jobs and the mbufs must stay until their batch's end. */
struct cryptodev_work {
	enum crypto_direction direction;
	unsigned count;
	struct crypto_job *jobs;
	struct rte_mbuf *mbufs[CRYPTO_BATCH_MAX]; /* their offsets and lengths are overwritten */
	struct cryptodev_session *sessions[CRYPTO_BATCH_MAX]; /* NULL leaves the job out */
};

struct cryptodev_plan {
	const char *const *devices; /* PCI addresses, or vdevs with their arguments */
	unsigned device_count;
	unsigned workers, sessions;
};

/* Bytes of DPDK memory that the plan needs, for the EAL. */
size_t cryptodev_plan_bytes(const struct cryptodev_plan *plan);
/* The CPUs that a scheduler takes for itself. The EAL must have an lcore of that number on each. */
cpu_set_t cryptodev_plan_cpus(const struct cryptodev_plan *plan);

/* Once the EAL has started, with the PCI devices allowed. NULL, with the cause in error. */
struct cryptodev *cryptodev_open(const struct cryptodev_plan *plan, char *error, size_t error_size);
/* Once its sessions and batches are gone. Takes NULL. */
void cryptodev_close(struct cryptodev *cryptodev);
const char *cryptodev_names(const struct cryptodev *cryptodev);
/*
 * For good, once an operation has not come back: every batch ends, no job is taken any more, and
 * nothing that a device may yet touch is freed. Any thread may call these two.
 */
void cryptodev_give_up(struct cryptodev *cryptodev);
bool cryptodev_is_given_up(const struct cryptodev *cryptodev);

/*
 * The devices get the suite's first session only once they have passed a trial against ipsec-mb.
 * NULL if the key must stay on the CPU. The note says why, once for each cause, and is else empty.
 * Only one thread may call these two.
 */
struct cryptodev_session *
cryptodev_session_create(struct cryptodev *cryptodev, const struct crypto_suite *suite,
			 enum crypto_direction direction, const uint8_t *cipher_key,
			 const uint8_t *integrity_key, char note[CRYPTODEV_NOTE_MAX]);
/* No batch may hold a job of it. Takes NULL. */
void cryptodev_session_destroy(struct cryptodev_session *session);

/* Workers have a queue pair each on a device, or share those that it has. NULL if memory is short.
 */
struct cryptodev_batch *cryptodev_batch_create(struct cryptodev *cryptodev, unsigned worker);
/* Takes NULL. */
void cryptodev_batch_destroy(struct cryptodev_batch *batch);
/* Turns that follow each other go to different devices. Returns how many jobs it has taken. */
unsigned cryptodev_batch_begin(struct cryptodev_batch *batch, const struct cryptodev_work *work,
			       unsigned turn);
/* Offers the device what it has not taken, and collects. Never waits. True once all is back. */
bool cryptodev_batch_advance(struct cryptodev_batch *batch);
/* Whether the device's queue has had no room for some of it. */
bool cryptodev_batch_is_blocked(const struct cryptodev_batch *batch);
/*
 * Leaves the jobs as crypto_seal() or crypto_open() would, but for those that the device failed to
 * run, whose bytes must not be used. Returns how many of these it has listed.
 */
unsigned cryptodev_batch_end(struct cryptodev_batch *batch, struct crypto_job **failed);
