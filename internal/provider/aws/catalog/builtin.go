package catalog

import (
	"bytes"
	"cmp"
	"embed"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
)

// DefaultRegion has the most types.
const DefaultRegion = "us-east-1"

// data is written by hack/ec2data and updated by hack/ec2live. The NOTICE file names the sources.
//
//go:embed data/dates.json data/hardware.json data/pod-enis.json data/prices
var data embed.FS

// Region is the built-in data of one region. Its results share memory as a Builder's do. It is not safe for concurrent use.
type Region struct {
	name     string
	listings []Listing
	zones    []Zone
	podENIs  map[string]int64
	// builders has one for each set of an account's zones.
	builders map[string]*Builder
}

// OpenRegion reads a region's built-in data.
func OpenRegion(name string) (*Region, error) {
	listings, zones, err := Listings(name)
	if err != nil {
		return nil, err
	}
	podENIs, err := PodENIs()
	return &Region{name: name, listings: listings, zones: zones, podENIs: podENIs, builders: map[string]*Builder{}}, err
}

// Types returns the types that a NodeClass can launch, at the prices of PriceDate. A nil NodeClass means AL2023 with
// default settings. Where the NodeClass has a status, only its zones and the types that its images serve are listed.
func (r *Region) Types(class *awsv1.EC2NodeClass, tenancies ...string) ([]joinerv1.InstanceType, error) {
	if class == nil {
		class = &awsv1.EC2NodeClass{Spec: awsv1.EC2NodeClassSpec{AMIFamily: awsv1.FamilyAL2023}}
	}
	subnets := class.Status.Subnets
	if len(subnets) > 0 && !strings.HasPrefix(subnets[0].Zone, r.name) {
		return nil, fmt.Errorf("EC2NodeClass %s has a subnet in %s, which is outside the region %s", class.Name, subnets[0].Zone, r.name)
	}
	zoneIDs := map[string]string{}
	for _, subnet := range subnets {
		zoneIDs[subnet.Zone] = subnet.ZoneID
	}
	key := keyOf(zoneIDs)
	if r.builders[key] == nil {
		listings := slices.Clone(r.listings)
		if len(subnets) > 0 {
			rezone(listings, r.zones, subnets)
		}
		r.builders[key] = NewBuilder(listings, r.podENIs)
	}
	return r.builders[key].Build(class, Options{Region: r.name, Zones: r.zones, MemoryOverhead: DefaultMemoryOverhead, Tenancies: tenancies})
}

// BuiltIn is Region.Types for a single NodeClass.
func BuiltIn(class *awsv1.EC2NodeClass, region string, tenancies ...string) ([]joinerv1.InstanceType, error) {
	opened, err := OpenRegion(region)
	if err != nil {
		return nil, err
	}
	return opened.Types(class, tenancies...)
}

// rezone gives listings an account's own zone names. A zone of which nothing is known offers every type.
func rezone(listings []Listing, zones []Zone, subnets []awsv1.Subnet) {
	for i := range listings {
		spot := map[string]Price{}
		for _, subnet := range subnets {
			known := slices.IndexFunc(zones, func(z Zone) bool { return z.ID != "" && z.ID == subnet.ZoneID })
			if known < 0 {
				spot[subnet.Zone] = listings[i].regionalSpot()
			} else if price, offered := listings[i].Spot[zones[known].Name]; offered {
				spot[subnet.Zone] = price
			}
		}
		listings[i].Spot = spot
	}
}

// Regions lists those with built-in prices.
func Regions() []string {
	files, _ := fs.Glob(data, "data/prices/*.csv") // fails only on a malformed pattern
	for i, file := range files {
		files[i] = strings.TrimSuffix(path.Base(file), ".csv")
	}
	return files
}

// PriceDate returns when a region's built-in prices were collected. A region that has none uses those of DefaultRegion.
func PriceDate(region string) string {
	var dates map[string]string
	_ = readJSON("data/dates.json", &dates) // a test reads the embedded file
	return cmp.Or(dates[region], dates[DefaultRegion])
}

// PodENIs returns each type's limit of branch interfaces, which no EC2 call reports.
func PodENIs() (map[string]int64, error) {
	var limits map[string]int64
	err := readJSON("data/pod-enis.json", &limits)
	return limits, err
}

// BuiltInHardware returns the built-in facts of every type, by name.
func BuiltInHardware() (map[string]Hardware, error) {
	var types []Hardware
	err := readJSON("data/hardware.json", &types)
	byName := make(map[string]Hardware, len(types))
	for _, hardware := range types {
		byName[hardware.Name] = hardware
	}
	return byName, err
}

func readJSON[T any](name string, into *T) error {
	text, err := data.ReadFile(name)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}

// Listings returns the built-in types of a region, by name, and its zones as most accounts name them.
func Listings(region string) ([]Listing, []Zone, error) {
	text, err := data.ReadFile("data/prices/" + region + ".csv")
	if err != nil {
		return nil, nil, fmt.Errorf("there are no built-in prices for the region %q; there are for %s", region, strings.Join(Regions(), ", "))
	}
	rows, err := csv.NewReader(bytes.NewReader(text)).ReadAll()
	if err != nil {
		return nil, nil, err
	}
	hardware, err := BuiltInHardware()
	if err != nil {
		return nil, nil, err
	}
	// The columns are type, on-demand, spot, and then one for each zone, headed name=id.
	const firstZone = 3
	var zones []Zone
	for _, heading := range rows[0][firstZone:] {
		name, id, _ := strings.Cut(heading, "=")
		zones = append(zones, Zone{name, id})
	}
	listings := make([]Listing, 0, len(rows))
	for _, row := range rows[1:] {
		onDemand, onDemandErr := strconv.ParseFloat(row[1], 64)
		spot, spotErr := strconv.ParseFloat(row[2], 64)
		if err := errors.Join(onDemandErr, spotErr); err != nil {
			return nil, nil, err
		}
		listing := Listing{Hardware: hardware[row[0]], OnDemand: Price{Hourly: onDemand}, Spot: map[string]Price{}}
		for i, offered := range row[firstZone:] {
			if offered != "" {
				listing.Spot[zones[i].Name] = Price{Hourly: spot}
			}
		}
		listings = append(listings, listing)
	}
	return listings, zones, nil
}
