// Package e2e tests the hardrace command on compiled programs.
//
// Each file in testdata/GROUP is a case: a C, C++ or Rust program with its
// expectation in comments. Traced, it must give the original's output and exit
// status, and a complete report with exactly the marked races. case.h and case.rs
// have the helpers. testdata/programs holds the subjects of the other tests.
//
// A mark ends a line of code. Every first line of a label races with every
// second line of that label:
//
//	total = 1; // first(total)
//	total = 2; // second(total)
//
// A directive is a comment line of its own:
//
//	// flags: -O3 -lm          added to the compiler's command
//	// variants: -mavx | -flto built once with each further set of flags
//	// except: clang static    not in the builds whose names hold these words
//	// needs: avx512f          CPU features, as /proc/cpuinfo names them
//	// library: linked|plugin [stripped]
//	                           also built with -DLIBRARY as lib/libcase.so
//	// forms: lock trylock     run once with each as `form`
//	// twin: WHAT ORDERS IT    also run with `racy` false, for no report
//	// status: 7               the program's exit status, if not 0
//	// untraced: WHY           some of its functions may be left untraced
//	// gap: WHY                the report may say it is incomplete, and then lack races
//	// expect LABEL.first: kind=write size=4 thread=1 via=memcpy locks=a,b
//	// expect LABEL.second: stack=inner,outer,main created=start,main
//	// expect LABEL.memory: kind=heap name=x size=8 offset=4 allocated=make,main
//
// An expected stack lists every frame that lies in the case's own file. Each
// frame's line must name the function before it, unless that one is written
// *name. $form stands for the form.
//
// By default a case runs in two builds, one under `hardrace run` and one
// instrumented and then read by `hardrace detect`. Flags widen that:
//
//	go test ./e2e -full        every build, both ways
//	go test ./e2e -backend emulate   with PTWRITE, emulated
//	go test ./e2e -backend budget=1% sampled: races may be missed, but none may be false
//	go test ./e2e -runs 100    each run repeated
//	go test ./e2e -builds RE   only the builds whose names match, under `hardrace run`
//	go test ./e2e -streak 5000 the smallest race, in so many runs
//	go test ./e2e -run 'Cases/(atomics|libc|sync|transfer)' -runs 20 -timeout 1h -builds '(gcc-O2|rustc-O3)(-stripped)?'
//	                           synchronisation, with and without debug information
//	go test ./e2e -run Scenarios -runs 100   prediction, with each witness replayed so often
//	make real                  Debian's own programs, doing real work
package e2e
