package e2e

import (
	"strings"
	"testing"
)

func TestScheduledRunsRepeatInVirtualTime(t *testing.T) {
	t.Parallel()
	app, sh := compileProgram(t, "programs/timing.c").app, newShell(t)
	first, _ := sh.predict(app)
	if first.status != 0 || !strings.HasPrefix(first.stdout, "6 hours\n") {
		t.Fatal(first)
	}
	for range 2 * *runs {
		again, _ := sh.predict(app)
		wantSame(t, again, first)
	}
}
