# The Intel IXP2400 and the gateway that Marc Brooker wrote for it.
#
# `esplane sim machine > mine.yaml` makes a copy to edit, and `--machine mine.yaml` uses it.
# A copy needs only the keys that differ. Values are from Brooker's thesis, except those marked
# "assumed" (he gives none) and "fitted" (by `esplane sim fit`).

engines:
  count: 8
  clock_mhz: 600
  contexts: 8

# A reference holds the memory's bus for word_cycles (assumed) per word, and its context then
# sleeps for the latency. Each engine has its own local memory, and stalls while it uses it.
memories:
  local: {bytes: 2560, latency_cycles: 3, width_bytes: 4, word_cycles: 1}
  scratch: {bytes: 16384, latency_cycles: 60, width_bytes: 4, word_cycles: 1}
  sram: {bytes: 268435456, latency_cycles: 150, width_bytes: 4, word_cycles: 1}
  dram: {bytes: 2147483648, latency_cycles: 300, width_bytes: 8, word_cycles: 1}

links:
  in_mbps: 1000
  out_mbps: 1000
  take_turns: false # true: only one of the two links carries data at a time
  mpacket_bytes: 128 # the chip offers 64, 128 and 256
  receive_mpackets: 64 # assumed: what the media interface buffers
  transmit_mpackets: 64 # assumed
  mpacket_error_rate: 0 # the share of received mpackets with a bad status word

# The IXP2400 has none. With units above 0 the task is handed over, a packet at a time.
accelerators:
  cipher: {units: 0, setup_cycles: 1000, mbps: 1000} # assumed
  hash: {units: 0, setup_cycles: 1000, mbps: 1000} # assumed

# Besides its stages, a design has one engine to receive and one to transmit.
# With no stages, one engine does everything.
designs:
  naive: {threads: 1, pipelines: 1, stages: []}
  pipelined:
    threads: 1
    pipelines: 1
    stages: &three_stages
      - {tasks: [encrypt], engines: 1}
      - {tasks: [encapsulate], engines: 1}
      - {tasks: [hash], engines: 1}
  superscalar: {threads: 1, pipelines: 2, stages: *three_stages}
  parallel:
    threads: 8
    pipelines: 1
    stages:
      - {tasks: [encrypt, encapsulate, hash], engines: 6}

queues:
  ring_slots: 32 # assumed: one word of bitmap. `esplane sim paper` uses 1
  ring_order: fifo # or priority, which serves packets of up to priority_bytes first
  priority_bytes: 200 # assumed
  stage_buffer: 0 # packets that may wait between two stages
  transmit_buffer: 0 # packets; 0 is the mutex handshake
  in_order: false # retire packets in the order that they left the ring

# Where the data lives: local, scratch, sram or dram.
placement:
  tables: scratch # AES tables and round keys, shared by all threads
  variables: auto # each thread's own; auto is local if they fit, or else sram
  chunk: local # the part of its packet that a thread is working on
  packets: dram

program:
  table_bytes: 4272 # four tables of 1024, and 176 of round keys
  variable_bytes: 384 # assumed: SHA-1's 80-word schedule, and 64 bytes of state
  chunk_bytes: 320
  instructions_per_reference: 8 # assumed: find the address, issue, use the result
  instructions_per_sha1_block: 1600 # assumed: 80 steps of 20
  instructions_per_header: 200 # assumed
  instructions_per_mpacket: 40 # assumed
  table_reads_per_aes_block: 240 # fitted; the algorithm needs at least 204
  variable_references_per_sha1_block: 176 # fitted
