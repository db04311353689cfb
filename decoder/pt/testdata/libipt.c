/* libipt as an oracle. Streams are files; results go to standard output.
 *
 *   libipt any SEED        a stream of random packets of every type
 *   libipt timed SEED      a stream that a CPU without branch tracing could make
 *   libipt packets FILE    name, size and payload of each packet
 *   libipt writes FILE MTC_PERIOD NON_TURBO NUMERATOR DENOMINATOR
 *                          payload, IP and TSC of each PTWRITE
 *   libipt time-packets FILE, libipt time-writes FILE ...
 *                          the PTWRITEs counted, and the nanoseconds it took
 */
#include <intel-pt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static uint8_t bytes[64 << 20];
static struct pt_encoder *encoder;
static int quiet;

static int check(int status) {
	if (status < 0) {
		fprintf(stderr, "libipt: %s\n", pt_errstr(pt_errcode(status)));
		exit(1);
	}
	return status;
}

static uint64_t bits(int count) {
	uint64_t word = (uint64_t)mrand48() << 32 ^ (uint32_t)mrand48();
	return count < 64 ? word & ((UINT64_C(1) << count) - 1) : word;
}

static unsigned below(unsigned limit) { return lrand48() % limit; }

#define PUT(name, ...) check(pt_enc_next(encoder, &(struct pt_packet){.type = ppt_##name, __VA_ARGS__}))

static struct pt_packet_ip random_ip(int may_suppress) {
	static const struct { enum pt_ip_compression form; int bits; } forms[] = {
		{pt_ipc_update_16, 16}, {pt_ipc_update_32, 32}, {pt_ipc_sext_48, 48},
		{pt_ipc_update_48, 48}, {pt_ipc_full, 64},      {pt_ipc_suppressed, 0}};
	unsigned i = below(5 + may_suppress);
	return (struct pt_packet_ip){forms[i].form, bits(forms[i].bits)};
}

static void put_write(int with_ip) {
	int wide = below(4) != 0;
	PUT(ptw, .payload.ptw = {bits(wide ? 64 : 32), wide, with_ip});
}

static void put_any(void) {
	int count;
	switch (below(25)) {
	case 0: PUT(pad); break;
	case 1: PUT(psb); PUT(psbend); break;
	case 2: PUT(psbend); break;
	case 3: PUT(fup, .payload.ip = random_ip(1)); break;
	case 4: PUT(tip, .payload.ip = random_ip(1)); break;
	case 5: PUT(tip_pge, .payload.ip = random_ip(1)); break;
	case 6: PUT(tip_pgd, .payload.ip = random_ip(1)); break;
	case 7: count = 1 + below(6); PUT(tnt_8, .payload.tnt = {count, bits(count)}); break;
	case 8: count = 1 + below(46); PUT(tnt_64, .payload.tnt = {count, bits(count)}); break;
	case 9: PUT(mode, .payload.mode.leaf = below(2) ? pt_mol_exec : pt_mol_tsx); break;
	case 10: PUT(pip, .payload.pip = {bits(47) << 5, below(2)}); break;
	case 11: PUT(vmcs, .payload.vmcs = {bits(40) << 12}); break;
	case 12: PUT(cbr, .payload.cbr = {bits(8)}); break;
	case 13: PUT(tsc, .payload.tsc = {bits(56)}); break;
	case 14: PUT(tma, .payload.tma = {bits(16), bits(9)}); break;
	case 15: PUT(mtc, .payload.mtc = {bits(8)}); break;
	case 16: PUT(cyc, .payload.cyc = {bits(1 + below(61))}); break;
	case 17: PUT(stop); break;
	case 18: PUT(ovf); break;
	case 19: PUT(mnt, .payload.mnt = {bits(64)}); break;
	case 20: PUT(exstop, .payload.exstop = {below(2)}); break;
	case 21: PUT(mwait, .payload.mwait = {bits(32), bits(32)}); break;
	case 22: PUT(pwre, .payload.pwre = {bits(4), bits(4), below(2)}); break;
	case 23: PUT(pwrx, .payload.pwrx = {bits(4), bits(4), below(2)}); break;
	default: put_write(below(2));
	}
}

/* The timed stream's CPU: mtc_period 3, 80 TSC ticks to the crystal's, non-turbo ratio 20. */
enum { crystal = 80, period = crystal << 3, non_turbo = 20 };
static uint64_t now;
static int with_cyc, ratio;

static void move_to(uint64_t tsc) {
	if (with_cyc)
		PUT(cyc, .payload.cyc = {tsc * ratio / non_turbo - now * ratio / non_turbo});
	now = tsc;
}

static void pass(uint64_t ticks) {
	uint64_t end = now + ticks;
	for (uint64_t next = (now / period + 1) * period; next <= end; next += period)
		if (next + period > end || below(8)) {
			move_to(next);
			PUT(mtc, .payload.mtc = {next / period});
		}
	move_to(end);
}

static void put_status(void) {
	PUT(psb);
	PUT(tsc, .payload.tsc = {now});
	PUT(tma, .payload.tma = {now / crystal, now % crystal});
	PUT(cbr, .payload.cbr = {ratio});
	PUT(psbend);
}

static void put_timed(void) {
	now = bits(44), with_cyc = below(2), ratio = 10 + below(40);
	put_status();
	for (int i = 0; i < 5000; i++) {
		pass(1 + (below(16) ? below(200) : below(20 * period)));
		if (below(100) == 0) {
			put_status();
			continue;
		}
		int with_ip = below(4) != 0;
		put_write(with_ip);
		while (below(8) == 0)
			PUT(pad);
		if (with_ip)
			PUT(fup, .payload.ip = random_ip(0));
	}
}

static void generate(struct pt_config *config, int timed, long seed) {
	uint64_t size;
	srand48(seed);
	encoder = pt_alloc_encoder(config);
	if (timed) {
		put_timed();
	} else {
		PUT(psb);
		PUT(psbend);
		for (int i = 0; i < 5000; i++)
			put_any();
	}
	check(pt_enc_get_offset(encoder, &size));
	fwrite(bytes, 1, size, stdout);
}

/* Payloads that hardrace has no use for are given as 0. */
static void print_packet(const struct pt_packet *p) {
	const char *name = "?";
	uint64_t value = 0;
#define NAME(type, text, payload) case ppt_##type: name = text, value = payload; break
	switch (p->type) {
	NAME(pad, "PAD", 0); NAME(psb, "PSB", 0); NAME(psbend, "PSBEND", 0); NAME(ovf, "OVF", 0);
	NAME(tnt_8, "TNT", 0); NAME(tnt_64, "TNT", 0); NAME(mode, "MODE", 0); NAME(pip, "PIP", 0);
	NAME(vmcs, "VMCS", 0); NAME(stop, "STOP", 0); NAME(mnt, "MNT", 0); NAME(exstop, "EXSTOP", 0);
	NAME(mwait, "MWAIT", 0); NAME(pwre, "PWRE", 0); NAME(pwrx, "PWRX", 0);
	NAME(fup, "FUP", p->payload.ip.ip); NAME(tip, "TIP", p->payload.ip.ip);
	NAME(tip_pge, "PGE", p->payload.ip.ip); NAME(tip_pgd, "PGD", p->payload.ip.ip);
	NAME(cbr, "CBR", p->payload.cbr.ratio); NAME(tsc, "TSC", p->payload.tsc.tsc);
	NAME(tma, "TMA", p->payload.tma.ctc | (uint64_t)p->payload.tma.fc << 24);
	NAME(mtc, "MTC", p->payload.mtc.ctc); NAME(cyc, "CYC", p->payload.cyc.value);
	NAME(ptw, "PTW", p->payload.ptw.payload);
	default: break;
	}
	printf("%s %d %" PRIx64 "\n", name, p->size, value);
}

static long decode_packets(struct pt_config *config) {
	struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(config);
	struct pt_packet packet;
	long writes = 0;
	int status = pt_pkt_sync_forward(decoder);
	while (status >= 0 && (status = pt_pkt_next(decoder, &packet, sizeof packet)) >= 0) {
		writes += packet.type == ppt_ptw;
		if (!quiet)
			print_packet(&packet);
	}
	if (status != -pte_eos)
		check(status);
	return writes;
}

static long decode_writes(struct pt_config *config) {
	struct pt_query_decoder *decoder = pt_qry_alloc_decoder(config);
	struct pt_event event;
	uint64_t ip, tsc;
	long writes = 0;
	int status = pt_qry_sync_forward(decoder, &ip);
	while (status >= 0 && status & pts_event_pending) {
		status = pt_qry_event(decoder, &event, sizeof event);
		if (status < 0 || event.type != ptev_ptwrite)
			continue;
		/* The event itself has no time. */
		check(pt_qry_time(decoder, &tsc, NULL, NULL));
		writes++;
		if (!quiet)
			printf("%" PRIx64 " %" PRIx64 " %" PRIx64 "\n", event.variant.ptwrite.payload,
			       event.ip_suppressed ? 0 : event.variant.ptwrite.ip, tsc);
	}
	if (status != -pte_eos)
		check(status);
	return writes;
}

static int64_t nanoseconds(void) {
	struct timespec t;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
	return t.tv_sec * INT64_C(1000000000) + t.tv_nsec;
}

int main(int argc, char **argv) {
	struct pt_config config;
	pt_config_init(&config);
	config.begin = bytes, config.end = bytes + sizeof bytes;
	if (!strcmp(argv[1], "any") || !strcmp(argv[1], "timed")) {
		generate(&config, !strcmp(argv[1], "timed"), atol(argv[2]));
		return 0;
	}
	config.end = bytes + fread(bytes, 1, sizeof bytes, fopen(argv[2], "rb"));
	if (argc == 7) {
		config.mtc_freq = atoi(argv[3]), config.nom_freq = atoi(argv[4]);
		config.cpuid_0x15_ebx = atoi(argv[5]), config.cpuid_0x15_eax = atoi(argv[6]);
	}
	quiet = !strncmp(argv[1], "time-", 5);
	int64_t start = nanoseconds();
	long writes = strstr(argv[1], "packets") ? decode_packets(&config) : decode_writes(&config);
	if (quiet)
		printf("%ld %" PRId64 "\n", writes, nanoseconds() - start);
	return 0;
}
