package collect

import (
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/sys/unix"
)

// alderLake is a host with everything, but for the changes.
func alderLake(changes map[string]string) host {
	files := map[string]string{
		"type": "10", "tsc_art_ratio": "188:2", "max_nonturbo_ratio": "36",
		"caps/ptwrite": "1", "caps/mtc": "1", "caps/mtc_periods": "249", "caps/psb_cyc": "1", "caps/psb_periods": "3f",
	}
	maps.Copy(files, changes)
	root := fstest.MapFS{
		"sys/devices/system/cpu/online":       {Data: []byte("0-2,5,8-9\n")},
		"proc/sys/kernel/perf_event_paranoid": {Data: []byte("4\n")},
	}
	for name, text := range files {
		root[ptDevice+name] = &fstest.MapFile{Data: []byte(text + "\n")}
	}
	return host{root}
}

func TestConfigFollowsCapabilities(t *testing.T) {
	for _, test := range []struct {
		changes map[string]string
		config  uint64
		lack    string
	}{
		{nil, 0x300d623, ""},
		{map[string]string{"caps/psb_cyc": "0"}, 0xd621, ""}, // as in a real capture
		{map[string]string{"caps/mtc_periods": "240", "caps/psb_periods": "3"}, 0x1019623, ""},
		{map[string]string{"type": ""}, 0, "no Intel PT"},
		{map[string]string{"caps/ptwrite": "0"}, 0, "without PTWRITE"},
		{map[string]string{"tsc_art_ratio": "0:0"}, 0, "no MTC"},
	} {
		pmu, err := alderLake(test.changes).pmu()
		if test.lack == "" && (err != nil || pmu.config() != test.config) {
			t.Errorf("%v: config %#x, %v; want %#x", test.changes, pmu.config(), err, test.config)
		}
		if test.lack != "" && (err == nil || !strings.Contains(err.Error(), test.lack)) {
			t.Errorf("%v: %v, want %q", test.changes, err, test.lack)
		}
	}
}

func TestDocumentedCommandMatches(t *testing.T) {
	pmu, err := alderLake(nil).pmu()
	must(t, err)
	page, err := os.ReadFile("../../docs/pt-collection.md")
	must(t, err)
	if command := strings.Join(pmu.PerfCommand(), " "); !strings.Contains(string(page), command) {
		t.Errorf("the page lacks %s", command)
	}
}

func TestCPUs(t *testing.T) {
	if cpus, err := alderLake(nil).cpus(); err != nil || !slices.Equal(cpus, []int{0, 1, 2, 5, 8, 9}) {
		t.Errorf("got %v, %v", cpus, err)
	}
	if _, err := (host{fstest.MapFS{}}).cpus(); err == nil {
		t.Error("found CPUs without /sys")
	}
}

func TestRefusalNamesTheSetting(t *testing.T) {
	if err := explainOpen(unix.EACCES, alderLake(nil)); !strings.Contains(err.Error(), "perf_event_paranoid is 4") {
		t.Error(err)
	}
}

func TestRingsShrinkToTheLockLimit(t *testing.T) {
	for limit, want := range map[uint64]uint64{1 << 40: defaultRingSize, 5 << 20: 4 << 20, minRingSize: minRingSize, 4096: 0} {
		var got uint64
		_, err := shrinkToFit(defaultRingSize, func(size uint64) (*Kernel, error) {
			if size > limit {
				return nil, errCannotLock
			}
			got = size
			return nil, nil
		})
		if got != want || errors.Is(err, errCannotLock) != (want == 0) {
			t.Errorf("limit %d: size %d, %v; want %d", limit, got, err, want)
		}
	}
}

func TestParseRingSize(t *testing.T) {
	for setting, want := range map[string]uint64{
		"": 128 << 20, "64M": 64 << 20, "64MB": 64 << 20, "1 GiB": 1 << 30, "100k": 64 << 10, "65536": 64 << 10,
		"2G": 0, "1": 0, "lots": 0, "-1M": 0,
	} {
		if got, err := ParseRingSize(setting); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q: %d, %v; want %d", setting, got, err, want)
		}
	}
}
