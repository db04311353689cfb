package witness

// Version is that of the file format, which docs/replay.md describes.
const Version = 1

// Limits of size, in bytes.
const (
	MaxInput = 256 << 20
	MaxSize  = 512 << 20
)

// Witness is all that it takes to make a finding happen again. It never holds the environment, which may have secrets.
type Witness struct {
	Finding Finding
	// Command is nil if the finding came from a stored trace.
	Command *Command
	// Libraries is the value of --libs, or "" for the default.
	Libraries string
	// Builds has the program first, and then its traced libraries.
	Builds []Build
	Order  Order

	// Trace and Lines stand in for Order if the finding came from an STD trace: the
	// path of that, and the numbers of its lines, from 1, in the order that shows the finding.
	Trace string
	Lines []int
}

// FindingKind says which list of a report has a finding.
type FindingKind string

// The kinds of finding.
const (
	Race     FindingKind = "race"
	Deadlock FindingKind = "deadlock"
)

// Finding is what a replay has to show.
type Finding struct {
	Kind            FindingKind
	ID, Description string
	// Aliases are the other ids that the report gave it.
	Aliases []string
}

// Command is how a program was started.
type Command struct {
	Program string   // an absolute path
	Args    []string // from argv[0]
	Folder  string
	Input   Input
}

// InputKind says what sort of thing a standard input was.
type InputKind string

// A terminal counts as a pipe. An open one had not ended when the program did.
const (
	NoInput  InputKind = ""
	File     InputKind = "file"
	Pipe     InputKind = "pipe"
	OpenPipe InputKind = "open-pipe"
)

// Input is a program's standard input.
type Input struct {
	Kind  InputKind
	Bytes []byte
}

// Build is a traced module: its Name in steps, the absolute Path of the original, and its trace.Manifest.BuildID.
type Build struct{ Name, Path, ID string }
