package planner

import "slices"

// venue is one domain of a rule. Where the rule counts by node, bin names it.
type venue struct {
	rule   *rule
	bin    *bin
	domain int
}

func venueOf(r *rule, b *bin) venue {
	if r.column == nil {
		return venue{rule: r, bin: b}
	}
	return venue{rule: r, domain: r.domain(b.site)}
}

// dependent is planned pods that can bind only after a pod of another kind.
type dependent struct {
	load
	bin  *bin
	ties []tie
}

// depends reports whether the tie is a required affinity that the pods cannot meet themselves.
func (t tie) depends() bool {
	return t.owns && !t.member && t.rule.kind == attract && !t.rule.soft
}

func (p *profile) depends() bool {
	return slices.ContainsFunc(p.hostTies, tie.depends) || slices.ContainsFunc(p.domainTies, tie.depends)
}

// breakCircles takes back the pods that wait for each other, and reports whether there were any.
// They would keep every rule once all ran, but kube-scheduler would never bind the first of them.
func (s *state) breakCircles() bool {
	var waiting []dependent
	// unbound counts the members that are waiting themselves.
	unbound := map[venue]int{}
	count := func(d dependent, sign int) {
		for _, t := range d.ties {
			if t.member {
				unbound[venueOf(t.rule, d.bin)] += sign * d.count
			}
		}
	}
	for _, b := range s.inPlay {
		for _, l := range b.loads {
			if l.depends() {
				d := dependent{l, b, slices.Concat(l.hostTies, l.domainTies)}
				waiting = append(waiting, d)
				count(d, 1)
			}
		}
	}
	for before := unbounded; len(waiting) < before; {
		before = len(waiting)
		waiting = slices.DeleteFunc(waiting, func(d dependent) bool {
			blocked := slices.ContainsFunc(d.ties, func(t tie) bool {
				behind := unbound[venueOf(t.rule, d.bin)]
				return t.depends() && behind > 0 && behind >= s.membersBeside(d.bin, t.rule)
			})
			if !blocked {
				count(d, -1)
			}
			return !blocked
		})
	}
	for _, d := range waiting {
		s.seat(d.bin, d.lot, -d.count)
	}
	return len(waiting) > 0
}

// membersBeside counts a rule's members in the domain of a bin.
func (s *state) membersBeside(b *bin, r *rule) int {
	if r.column != nil {
		return r.tally(r.domain(b.site)).members
	}
	s.bench.load(b)
	return s.bench.tallies[r.slot].members
}
