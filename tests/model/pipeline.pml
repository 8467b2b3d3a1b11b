/*
 * A model for spin of ring/ordered_ring.h and dataplane/runtime/reclaim.c together. Each statement is one
 * load, store or compare-and-swap of the C code. Memory is sequentially consistent here; the
 * acquire and release orders are ThreadSanitizer's to check.
 *
 * Each BREAK_ name takes one safeguard away, and the search must then find a failure.
 */
#define SLOTS 2
#define BATCHES 4
#define WORKERS 2

byte published, claimed, retired;
byte stamp[SLOTS];
byte content[SLOTS], visits[SLOTS], slot_sa[SLOTS];

byte current_sa; /* 0, until the control thread replaces it with 1 */
bool freed[2];
byte epoch, tunnel_epoch, rx_epoch;

active proctype rx()
{
	byte position, seen, sa, latest;
	byte queued_sa, queued_epoch;
	bool open, queued = true; /* a packet waits in a QoS queue from the start */

	do
	:: position == BATCHES -> break
	:: else ->
		latest = epoch;
		seen = latest;
#ifdef BREAK_OPEN_BATCH
		rx_epoch = seen;
#else
		if
		:: !open -> rx_epoch = seen
		:: else
		fi;
#endif
		if
		:: !open ->
#ifndef BREAK_FULL_RING
			position - retired < SLOTS;
#endif
			sa = current_sa;
			if
			:: queued ->
				queued = false;
#ifndef BREAK_QUEUED
				latest = tunnel_epoch;
				sa = (queued_epoch >= latest -> queued_sa : sa)
#else
				sa = queued_sa
#endif
			:: true
			fi;
			assert(!freed[sa]);
			content[position % SLOTS] = position;
			visits[position % SLOTS] = 0;
			slot_sa[position % SLOTS] = sa;
			open = true
		:: open -> position++; published = position; open = false; rx_epoch = seen
		:: open -> skip /* it goes on filling */
		fi
	od;
	epoch == 1;
	rx_epoch = 1
}

active [WORKERS] proctype worker()
{
	byte next;
	bool won;

end:	do
	:: claimed < published ->
		next = claimed;
		if
		:: next < published ->
#ifdef BREAK_CLAIM
			won = true;
			claimed = next + 1;
#else
			atomic { won = (claimed == next); claimed = claimed + won };
#endif
			if
			:: won ->
				assert(!freed[slot_sa[next % SLOTS]]);
				visits[next % SLOTS]++;
				stamp[next % SLOTS] = next + 1
			:: else
			fi
		:: else
		fi
	od
}

active proctype tx()
{
	do
	:: retired == BATCHES -> break
#ifdef BREAK_STAMP
	:: retired < BATCHES && stamp[retired % SLOTS] != 0 ->
#else
	:: retired < BATCHES && stamp[retired % SLOTS] == retired + 1 ->
#endif
		assert(content[retired % SLOTS] == retired && visits[retired % SLOTS] == 1);
		assert(!freed[slot_sa[retired % SLOTS]]);
		retired++
	od
}

active proctype control()
{
	byte fence;

	current_sa = 1;
	tunnel_epoch = 1;
	epoch = 1;
#ifndef BREAK_EPOCH
	rx_epoch == 1;
#endif
	fence = published;
#ifndef BREAK_FENCE
	retired >= fence;
#endif
	freed[0] = true
}
