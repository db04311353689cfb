package doctor

import (
	"os/exec"
	"regexp"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"hardrace/rewrite/bundle"
	"hardrace/runtime/collect"
	"hardrace/runtime/launch"
)

// Host examines the machine that it runs on.
func Host() []Check {
	var system unix.Utsname
	_ = unix.Uname(&system) // cannot fail
	banner, _ := exec.Command(bundle.SystemLoader, "--version").Output()
	return []Check{
		checkKernel(unix.ByteSliceToString(system.Release[:])),
		checkGlibc(string(banner)),
		checkRun(),
		checkCache(),
		checkPTWrite(collect.Check()),
	}
}

// version returns the numbers that pattern captures, or nil.
func version(pattern, text string) (numbers []int) {
	if match := regexp.MustCompile(pattern).FindStringSubmatch(text); match != nil {
		for _, digits := range match[1:] {
			number, _ := strconv.Atoi(digits)
			numbers = append(numbers, number)
		}
	}
	return numbers
}

func before(version []int, major, minor int) bool {
	return slices.Compare(version, []int{major, minor}) < 0
}

func checkKernel(release string) Check {
	if before(version(`^(\d+)\.(\d+)`, release), 4, 14) {
		return check("kernel", Unsupported, "Linux %s; recording needs 4.14 or later", release)
	}
	return check("kernel", OK, "Linux %s", release)
}

// checkGlibc reads what the loader prints for --version.
func checkGlibc(banner string) Check {
	switch glibc := version(`release version (\d+)\.(\d+)`, banner); {
	case glibc == nil:
		return check("glibc", Limited, "%s is missing or older than 2.33; libraries opened with dlopen may go untraced", bundle.SystemLoader)
	case before(glibc, 2, 35):
		return check("glibc", Limited, "%d.%d; before 2.35, tracing what dlopen loads slows every call between libraries", glibc[0], glibc[1])
	default:
		return check("glibc", OK, "%d.%d", glibc[0], glibc[1])
	}
}

func checkRun() Check {
	if err := launch.Probe(); err != nil {
		return check("run", Unsupported, "%v", err)
	}
	return check("run", OK, "traces are read through shared memory as the program runs")
}

func checkCache() Check {
	folder, err := bundle.CacheFolder()
	if err != nil {
		return check("cache", Limited, "%v, so every run instruments again; HARDRACE_CACHE names another folder", err)
	}
	return check("cache", OK, "%s", folder)
}

func checkPTWrite(lack error) Check {
	const unneeded = "the software probes need no special hardware"
	if lack != nil {
		return check("PTWRITE", Unsupported, "%v; %s", lack, unneeded)
	}
	return check("PTWRITE", OK, "Intel PT can be opened, so --backend ptwrite can collect; %s", unneeded)
}
