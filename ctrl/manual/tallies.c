#include "ctrl/manual/tallies.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ctrl/config/config.h"

#define SLOTS_MAX (12ul * CONFIG_TUNNELS_MAX) /* two configurations, and the idle entries */
#define MAPPED_SIZE (SLOTS_MAX * sizeof(struct tally_slot))
#define NAME_SIZE 32

/* Returns name. */
static const char *name_of(uint64_t id, char name[NAME_SIZE])
{
	snprintf(name, NAME_SIZE, "/esplane-%016" PRIx64, id);
	return name;
}

static bool map(struct tallies *tallies, uint64_t id, int flags)
{
	char name[NAME_SIZE];
	int fd = shm_open(name_of(id, name), flags | O_NONBLOCK, 0600);
	bool own = flags & O_RDWR;
	void *slots = MAP_FAILED;
	struct stat status;

	if (fd < 0)
		return false;
	/* Any user can make a file of that name. */
	if (!fstat(fd, &status) && status.st_uid == geteuid() &&
	    (!own || !flock(fd, LOCK_EX | LOCK_NB)))
		slots = mmap(NULL, MAPPED_SIZE, PROT_READ | (own ? PROT_WRITE : 0), MAP_SHARED, fd,
			     0);
	if (slots == MAP_FAILED) {
		close(fd);
		return false;
	}
	size_t count = status.st_size / sizeof(struct tally_slot);

	*tallies = (struct tallies){id, fd, slots, count < SLOTS_MAX ? count : SLOTS_MAX};
	return true;
}

bool tallies_open(struct tallies *tallies, uint64_t id, bool own)
{
	return map(tallies, id, own ? O_RDWR : O_RDONLY);
}

void tallies_close(struct tallies *tallies, bool discard)
{
	char name[NAME_SIZE];

	if (!tallies->slots)
		return;
	if (discard)
		shm_unlink(name_of(tallies->id, name));
	munmap(tallies->slots, MAPPED_SIZE);
	close(tallies->fd);
	free(tallies->vacant.items);
	*tallies = (struct tallies){};
}

/* Allocated now, since TX would meet a lack of room as SIGBUS. */
static struct tally_slot *grow(struct tallies *tallies)
{
	const size_t size = sizeof(struct tally_slot);

	if (!tallies->slots && !map(tallies, tallies->id, O_RDWR | O_CREAT | O_EXCL))
		return NULL;
	errno = tallies->count == SLOTS_MAX
			? ENOSPC
			: posix_fallocate(tallies->fd, tallies->count * size, size);
	return errno ? NULL : &tallies->slots[tallies->count++];
}

struct sa_tally *tally_take(struct tallies *tallies, const uint8_t fingerprint[FINGERPRINT_LENGTH])
{
	struct tally_slot *slot = tallies->vacant.count
					  ? tallies->vacant.items[--tallies->vacant.count]
					  : grow(tallies);

	if (!slot)
		return NULL;
	slot->tally = (struct sa_tally){};
	memcpy(slot->fingerprint, fingerprint, FINGERPRINT_LENGTH);
	shared_publish(slot->taken, true);
	return &slot->tally;
}

void tally_give_back(struct tallies *tallies, struct sa_tally *tally)
{
	struct tally_slot *slot = (struct tally_slot *)tally;

	slot->taken = false;
	*list_add(&tallies->vacant) = slot;
}
