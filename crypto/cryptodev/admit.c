/*
 * Which suites the devices may have. A driver's list of algorithms is not enough: some ignore an
 * ICV's length, and the ipsec-mb drivers share that library's faults. So each device must first
 * exchange a batch with the CPU's code, which crypto_check() has held to known answers.
 */
#include <rte_errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "crypto/cryptodev/private.h"
#include "crypto/mb.h"
#include "crypto/trial.h"

#define POLL_MICROSECONDS 100

struct trial {
	struct cryptodev *cryptodev;
	enum crypto_direction direction;
	struct mb_engine mb;
	struct trial_keys keys;
	struct trial_packets packets;
	struct cryptodev_session *sessions[TRIAL_KEYS];
	struct cryptodev_batch *batch;
	struct rte_mbuf *mbufs[TRIAL_JOBS];
};

/* Into memory that a device can reach. */
static void move_to_mbufs(struct trial *trial)
{
	for (unsigned i = 0; i < TRIAL_JOBS; i++) {
		struct crypto_job *job = &trial->packets.jobs[i];

		job->data = memcpy((uint8_t *)trial->mbufs[i]->buf_addr + RTE_PKTMBUF_HEADROOM,
				   job->data, TRIAL_PACKET_SIZE);
		job->icv = job->data + job->length;
	}
}

static bool run_on_device(struct trial *trial, unsigned device)
{
	struct cryptodev_work work = {trial->direction, TRIAL_JOBS, trial->packets.jobs};
	struct crypto_job *failed[TRIAL_JOBS];

	for (unsigned i = 0; i < TRIAL_JOBS; i++) {
		work.mbufs[i] = trial->mbufs[i];
		work.sessions[i] = trial->sessions[i % TRIAL_KEYS];
	}
	cryptodev_batch_begin(trial->batch, &work, device);
	for (uint64_t waited = 0; !cryptodev_batch_advance(trial->batch);
	     waited += POLL_MICROSECONDS) {
		if (waited >= CRYPTODEV_PATIENCE_SECONDS * 1000000)
			cryptodev_give_up(trial->cryptodev);
		usleep(POLL_MICROSECONDS);
	}
	return !cryptodev_batch_end(trial->batch, failed);
}

static bool passes(struct trial *trial, unsigned device)
{
	struct trial_packets *packets = &trial->packets;

	trial_make(packets, &trial->keys, TRIAL_KEYS, TRIAL_JOBS);
	move_to_mbufs(trial);
	if (trial->direction == CRYPTO_OPEN)
		mb_seal(&trial->mb, packets->sorted, TRIAL_JOBS);
	else if (!run_on_device(trial, device))
		return false;
	trial_receive(packets, &trial->keys);
	if (trial->direction == CRYPTO_SEAL)
		mb_open(&trial->mb, packets->sorted, TRIAL_JOBS);
	else if (!run_on_device(trial, device))
		return false;
	return trial_is_opened(packets);
}

static bool prepare(struct trial *trial, const struct crypto_suite *suite)
{
	if (!mb_engine_init(&trial->mb) ||
	    !trial_keys_create(&trial->keys, *suite, suite->esn ? ~0u : 0,
			       crypto_check(suite) == CRYPTO_RIGHT_ON_SSE))
		return false;
	for (unsigned i = 0; i < TRIAL_KEYS; i++) {
		trial->sessions[i] =
			session_open(trial->cryptodev, (struct keying){suite, trial->direction,
								       trial->keys.secrets[i][0],
								       trial->keys.secrets[i][1]});
		if (!trial->sessions[i])
			return false;
	}
	trial->batch = cryptodev_batch_create(trial->cryptodev, 0);
	return trial->batch &&
	       !rte_pktmbuf_alloc_bulk(trial->cryptodev->trial_buffers, trial->mbufs, TRIAL_JOBS);
}

static void clear_away(struct trial *trial)
{
	rte_pktmbuf_free_bulk(trial->mbufs, TRIAL_JOBS);
	cryptodev_batch_destroy(trial->batch);
	for (unsigned i = 0; i < TRIAL_KEYS; i++)
		cryptodev_session_destroy(trial->sessions[i]);
	trial_keys_destroy(&trial->keys);
	mb_engine_free(&trial->mb);
	free(trial);
}

static enum support refuse(char note[CRYPTODEV_NOTE_MAX], const struct crypto_suite *suite,
			   const char *device, const char *cause)
{
	snprintf(note, CRYPTODEV_NOTE_MAX, "%s%s%s%s runs on the CPU, since %.100s %s",
		 suite->cipher->keyword, suite->integrity ? "-" : "",
		 suite->integrity ? suite->integrity->keyword : "", suite->esn ? "-esn" : "",
		 device, cause);
	return SUPPORT_NONE;
}

static const char *name_of(const struct cryptodev *cryptodev, unsigned device)
{
	return rte_cryptodev_name_get(cryptodev->devices[device].id);
}

/* Untried still if no session can be had, which may be for want of room. */
static enum support try_devices(struct cryptodev *cryptodev, const struct crypto_suite *suite,
				enum crypto_direction direction, char note[CRYPTODEV_NOTE_MAX])
{
	struct trial *trial = calloc(1, sizeof(*trial));
	enum support support = SUPPORT_PROVEN;

	if (!trial)
		return SUPPORT_UNTRIED;
	trial->cryptodev = cryptodev;
	trial->direction = direction;
	if (!prepare(trial, suite))
		support = rte_errno == ENOMEM
				  ? SUPPORT_UNTRIED
				  : refuse(note, suite, cryptodev->names, "refuses its keys");
	for (unsigned i = 0; i < cryptodev->device_count && support == SUPPORT_PROVEN; i++)
		if (!passes(trial, i))
			support = refuse(note, suite, name_of(cryptodev, i),
					 direction == CRYPTO_SEAL ? "failed a trial of sealing it"
								  : "failed a trial of opening it");
	clear_away(trial);
	return support;
}

static enum support find_support(struct cryptodev *cryptodev, const struct crypto_suite *suite,
				 enum crypto_direction direction, char note[CRYPTODEV_NOTE_MAX])
{
	unsigned integrity = suite->integrity ? suite->integrity - integrity_algorithms + 1 : 0;
	uint8_t *known =
		cryptodev->support[suite->cipher - cipher_algorithms][integrity][suite->esn];

	for (unsigned i = 0; i < cryptodev->device_count && !known[direction]; i++)
		if (!device_offers(&cryptodev->devices[i], suite))
			known[CRYPTO_SEAL] = known[CRYPTO_OPEN] =
				refuse(note, suite, name_of(cryptodev, i), "lacks it");
	if (!known[direction])
		known[direction] = try_devices(cryptodev, suite, direction, note);
	return known[direction];
}

struct cryptodev_session *
cryptodev_session_create(struct cryptodev *cryptodev, const struct crypto_suite *suite,
			 enum crypto_direction direction, const uint8_t *cipher_key,
			 const uint8_t *integrity_key, char note[CRYPTODEV_NOTE_MAX])
{
	struct cryptodev_session *session = NULL;

	*note = '\0';
	enum support support = cryptodev->given_up
				       ? SUPPORT_NONE
				       : find_support(cryptodev, suite, direction, note);

	if (support == SUPPORT_PROVEN)
		session = session_open(
			cryptodev, (struct keying){suite, direction, cipher_key, integrity_key});
	if (!session && support != SUPPORT_NONE && !cryptodev->told_of_shortage) {
		cryptodev->told_of_shortage = true;
		snprintf(note, CRYPTODEV_NOTE_MAX,
			 "there is no room for more sessions, so further SAs run on the CPU");
	}
	return session;
}
