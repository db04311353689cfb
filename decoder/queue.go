package decoder

// queue is a skew heap of streams, least key first. A stream is in at most one.
type queue struct{ first *stream }

// precedes compares tickets or times, held in the top bits so that they may wrap.
func precedes(a, b uint64) bool { return int64(a-b) < 0 }

func (q *queue) push(s *stream, key uint64) {
	s.key, s.left, s.right = key, nil, nil
	q.first = meld(q.first, s)
}

func (q *queue) pop() *stream {
	s := q.first
	q.first = meld(s.left, s.right)
	return s
}

// isAlone needs the first stream of a queue.
func (s *stream) isAlone() bool { return s.left == nil && s.right == nil }

// exchange is pop and then push, for a queue of one.
func (q *queue) exchange(s *stream, key uint64) *stream {
	first := q.first
	s.key, s.left, s.right, q.first = key, nil, nil, s
	return first
}

func meld(a, b *stream) *stream {
	if a == nil {
		return b
	}
	if b == nil {
		return a
	}
	if precedes(b.key, a.key) {
		a, b = b, a
	}
	a.left, a.right = meld(a.right, b), a.left
	return a
}
