package x86

import (
	"encoding/hex"
	"strings"
	"testing"
)

func TestOnlyStoreOf(t *testing.T) {
	const start, call = 0x1000, " e800000000"
	for _, c := range []struct {
		name, code string
		want       uint64
	}{
		{"add [rbx], 1", "830301" + call, start},
		{"mov eax, [rbx]; add eax, 1; mov [rbx], eax", "8b03 83c001 8903" + call, start + 5},
		{"and a branch on something else", "830301 85ed 7400" + call, start},
		{"and xor eax, eax; ret", "8b03 83c001 8903 31c0 c3", start + 5},
		{"sub [rbx], 1; je", "832b01 7400" + call, 0},
		{"sub [rbx], 1; sete bpl", "832b01 400f94c5" + call, 0},
		{"kept in ebp", "8b2b 83ed01 892b" + call, 0},
		{"returned", "8b03 83c001 8903 c3", 0},
		{"stored twice", "8b03 83c001 8903 8945fc" + call, 0},
		{"an index", "8b03 8d5001 8913 890c87" + call, 0},
		{"cut off", "8b03 83", 0},
	} {
		code, _ := hex.DecodeString(strings.ReplaceAll(c.code, " ", ""))
		if got := OnlyStoreOf(func(addr uint64) []byte { return code[min(addr-start, uint64(len(code))):] }, start); got != c.want {
			t.Errorf("%s: the store is at %#x, want %#x", c.name, got, c.want)
		}
	}
}
