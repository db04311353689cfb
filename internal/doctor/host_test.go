package doctor

import (
	"errors"
	"testing"
)

func TestHostVerdicts(t *testing.T) {
	for _, test := range []struct {
		got  Check
		want Verdict
	}{
		{checkKernel("4.9.0-19-amd64"), Unsupported},
		{checkKernel("4.14.1"), OK},
		{checkKernel("6.1.0"), OK},
		{checkGlibc("ld.so (Debian GLIBC 2.36-9) stable release version 2.36.\n"), OK},
		{checkGlibc("ld.so (GNU libc) stable release version 2.34.\n"), Limited},
		{checkGlibc(""), Limited},
		{checkPTWrite(errors.New("no Intel PT")), Unsupported},
		{checkPTWrite(nil), OK},
	} {
		if test.got.Verdict != test.want {
			t.Errorf("%+v, want %s", test.got, test.want)
		}
	}
}
