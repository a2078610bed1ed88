package dense

// Limits is what is left of every limit of every pool, and of every reservation.
type Limits []int64

// Charge is what an instance takes from one limit, which it names by index.
type Charge struct {
	Limit  int
	Amount int64
}

// Affords returns how many times the charges can be paid. An exceeded limit pays for
// nothing, and nil Limits for anything.
func (l Limits) Affords(charges []Charge) int {
	if l == nil {
		return Unbounded
	}
	times := int64(Unbounded)
	for _, c := range charges {
		left := l[c.Limit]
		switch {
		case left < c.Amount:
			return 0
		case c.Amount > 0:
			times = min(times, left/c.Amount)
		}
	}
	return int(times)
}

// Pay takes the charges the given number of times; a negative number refunds them.
func (l Limits) Pay(charges []Charge, times int) {
	for _, c := range charges {
		l[c.Limit] -= c.Amount * int64(times)
	}
}

// Least gathers charges that are no more than those of any instance it is shown. Limits that do not afford them afford none.
type Least struct {
	Charges []Charge
	begun   bool
}

// Include lowers the charges to those of one more instance.
func (l *Least) Include(charges []Charge) {
	if !l.begun {
		l.Charges, l.begun = append(l.Charges, charges...), true
	}
	for i := range l.Charges {
		if i == len(charges) || charges[i].Limit != l.Charges[i].Limit {
			l.Charges = l.Charges[:i]
			return
		}
		l.Charges[i].Amount = min(l.Charges[i].Amount, charges[i].Amount)
	}
}
