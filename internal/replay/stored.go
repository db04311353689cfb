package replay

import (
	"hardrace/decoder"
	"hardrace/decoder/std"
	"hardrace/detector/predict"
	"hardrace/detector/predict/stdpredict"
	"hardrace/internal/finding"
	"hardrace/internal/report"
	"hardrace/internal/witness"
)

// PredictStored works from a trace folder or file alone. What it did not see happen is unconfirmed.
func PredictStored(path string, lockset bool) (*Results, error) {
	if std.Is(path) {
		return predictSTD(path)
	}
	results := &Results{}
	return results, decoder.ReadPath(path, func() decoder.Consumer {
		p := &storedProcess{newTee(lockset), predict.New(), results}
		p.listener = p.predictor
		return p
	})
}

type storedProcess struct {
	*tee
	predictor *predict.Predictor
	results   *Results
}

func (p *storedProcess) Finish(outcome decoder.Outcome) {
	p.tee.Finish(outcome)
	process, predicted, results := p.found(), p.predictor.Predict(), p.results
	for _, loss := range predicted.Losses {
		results.addLimit(loss.Reason)
	}
	k, builds := keyerOf(&process), buildsOf(&process)
	seen := map[key][]*finding.Evidence{}
	fair := results.token(witness.Witness{Builds: builds})
	for key, e := range evidence(&process) {
		seen[key], e.Witness = append(seen[key], e), fair
	}
	var unseen finding.Process
	for _, c := range predicted.Candidates {
		if c.Bold || len(c.Orders) == 0 {
			continue
		}
		token, observed := results.token(witness.Witness{Builds: builds, Order: c.Orders[0]}), seen[k.candidate(c)]
		for _, e := range observed {
			e.Witness = token
		}
		switch e := (finding.Evidence{Unconfirmed: true, Witness: token}); {
		case len(observed) > 0:
		case c.Race != nil:
			c.Race.Evidence = e
			unseen.Races = append(unseen.Races, *c.Race)
		default:
			c.Deadlock.Evidence = e
			unseen.Deadlocks = append(unseen.Deadlocks, *c.Deadlock)
		}
	}
	results.Prediction.Candidates += len(unseen.Races) + len(unseen.Deadlocks)
	process.Races, process.Deadlocks = append(process.Races, unseen.Races...), append(process.Deadlocks, unseen.Deadlocks...)
	results.Processes = append(results.Processes, process)
}

func predictSTD(path string) (*Results, error) {
	t, err := std.ReadFile(path)
	if err != nil {
		return nil, err
	}
	predicted := stdpredict.Predict(t)
	process := predicted.Process
	results := &Results{Prediction: report.Prediction{Candidates: predicted.Candidates, Limits: predicted.Limits}}
	tokenOf := func(w stdpredict.Witness) string {
		return results.lazyToken(func() witness.Witness {
			return witness.Witness{Finding: witness.Finding{Description: w.Description}, Trace: path, Lines: w.Lines()}
		})
	}
	for i, w := range predicted.Races {
		process.Races[i].Witness = tokenOf(w)
	}
	for i, w := range predicted.Deadlocks {
		process.Deadlocks[i].Witness = tokenOf(w)
	}
	results.Processes = []finding.Process{process}
	return results, nil
}
