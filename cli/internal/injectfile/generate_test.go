package injectfile

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
)

// A generator makes manifests that mean ordinary things and are written in every way that YAML and JSON allow.
type generator struct {
	*rand.Rand
	step    int
	anchors map[*tree]string
}

// A tree is a map, a list or a scalar. One that is used twice may be written as an alias.
type tree struct {
	brackets string
	keys     []string
	items    []*tree
	// scalar is JSON.
	scalar string
}

func text(s string) *tree { return &tree{scalar: strconv.Quote(s)} }

func list(items ...*tree) *tree { return &tree{brackets: "[]", items: items} }

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

type fields map[string]*tree

// object leaves out nil fields and shuffles the others.
func (g *generator) object(all fields) *tree {
	result := &tree{brackets: "{}"}
	for key, item := range all {
		if item != nil {
			result.keys = append(result.keys, key)
		}
	}
	slices.Sort(result.keys)
	g.Shuffle(len(result.keys), func(i, j int) { result.keys[i], result.keys[j] = result.keys[j], result.keys[i] })
	for _, key := range result.keys {
		result.items = append(result.items, all[key])
	}
	return result
}

func (g *generator) orNothing(full *tree) *tree {
	return pick(g, full, full, full, nil, &tree{scalar: "null"}, &tree{brackets: full.brackets})
}

func (g *generator) document() *tree {
	labels := g.object(fields{"app": text("web"), "tier": pick(g, nil, text("no"))})
	notes := g.object(fields{
		"about":                             text(pick(g, "one\n---\n# two\n", "kept\n\n", "naïve: {{ x }}", "10")),
		"prometheus.io/port":                pick(g, nil, text("9090")),
		"config.linkerd.io/proxy-cpu-limit": pick(g, nil, text("500m")),
	})
	metadata := g.object(fields{"labels": g.orNothing(labels), "annotations": g.orNothing(notes)})
	app := g.object(fields{"name": text("app"), "image": text("app:1"), "args": pick(g, nil, list(text("-v"), text("a\nb\n"))),
		"ports": pick(g, nil, list(g.object(fields{"containerPort": {scalar: pick(g, "8080", "3306")}})))})
	volumes := list(g.object(fields{"name": text("tmp"), "emptyDir": g.object(nil)}))
	spec := func() *tree {
		return g.object(fields{
			"containers":     list(app),
			"initContainers": g.orNothing(list(g.object(fields{"name": text("first"), "image": text("first:1")}))),
			"volumes":        g.orNothing(volumes),
			"futureField":    pick(g, nil, volumes, text("x")),
		})
	}
	shared := g.object(fields{"metadata": g.orNothing(metadata), "spec": spec()})
	one := func() *tree {
		own := g.object(fields{"name": text("web"), "labels": pick(g, nil, labels), "annotations": pick(g, nil, notes)})
		template := pick(g, shared, g.object(fields{"metadata": g.orNothing(metadata), "spec": spec()}))
		body := g.object(fields{"template": template, "selector": g.object(fields{"matchLabels": labels})})
		switch kind := pick(g, "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "CronJob", "Pod", "ConfigMap"); kind {
		case "Pod":
			return g.object(fields{"apiVersion": text("v1"), "kind": text(kind), "metadata": pick(g, own, metadata), "spec": spec()})
		case "ConfigMap":
			return g.object(fields{"apiVersion": text("v1"), "kind": text(kind), "metadata": pick(g, own, metadata), "data": notes})
		case "CronJob":
			return g.object(fields{"apiVersion": text("batch/v1"), "kind": text(kind), "metadata": own,
				"spec": g.object(fields{"jobTemplate": g.object(fields{"spec": body})})})
		default:
			return g.object(fields{"apiVersion": text("apps/v1"), "kind": text(kind), "metadata": pick(g, own, own, metadata), "spec": body})
		}
	}
	if g.IntN(3) > 0 {
		return one()
	}
	return g.object(fields{"apiVersion": text("v1"), "kind": text("List"), "items": list(one(), one(), one())})
}

func (g *generator) manifest() string {
	var out strings.Builder
	asJSON, gap := g.IntN(5) == 0, pick(g, "", " ", "\n")
	for i := range 1 + g.IntN(2) {
		g.step, g.anchors = pick(g, 2, 2, 3, 4), map[*tree]string{}
		if asJSON {
			out.WriteString(g.json(g.document(), gap) + "\n")
			continue
		}
		if i > 0 || g.IntN(3) == 0 {
			out.WriteString(pick(g, "---\n", "--- # note\n", "---\n# nothing\n---\n"))
		}
		out.WriteString(g.entries(g.document(), ""))
	}
	manifest := out.String()
	if g.IntN(4) == 0 && !strings.HasSuffix(manifest, "\n\n") {
		manifest = strings.TrimSuffix(manifest, "\n")
	}
	return strings.ReplaceAll(manifest, "\n", pick(g, "\n", "\n", "\r\n"))
}

func (g *generator) json(t *tree, gap string) string {
	if len(t.items) == 0 {
		return t.scalar + t.brackets
	}
	inner := gap
	if strings.HasPrefix(gap, "\n") {
		inner += strings.Repeat(" ", g.step)
	}
	parts := make([]string, len(t.items))
	for i, item := range t.items {
		if parts[i] = g.json(item, inner); t.keys != nil {
			parts[i] = strconv.Quote(t.keys[i]) + ":" + strings.Repeat(" ", min(1, len(gap))) + parts[i]
		}
	}
	return t.brackets[:1] + inner + strings.Join(parts, ","+inner) + gap + t.brackets[1:]
}

// reuse returns an alias for t, or else perhaps an anchor to write before it.
func (g *generator) reuse(t *tree) (alias, anchor string) {
	if name, known := g.anchors[t]; known {
		return pick(g, "*"+name, "*"+name, ""), ""
	}
	if t.brackets == "" || g.IntN(3) == 0 {
		return "", ""
	}
	g.anchors[t] = fmt.Sprint("a", len(g.anchors))
	return "", " &" + g.anchors[t]
}

func (g *generator) comment() string { return pick(g, "", "", "", " # why", "  #: [x") + "\n" }

func (g *generator) entries(t *tree, indent string) string {
	var out strings.Builder
	for i, item := range t.items {
		if t.keys == nil {
			out.WriteString(indent + "-" + g.block(item, indent, true))
		} else {
			out.WriteString(indent + pick(g, t.keys[i], t.keys[i], strconv.Quote(t.keys[i])) + ":" + g.block(item, indent, false))
		}
		out.WriteString(pick(g, "", "", "", "", "", "\n", "# aside\n", indent+"# about the next\n"))
	}
	return out.String()
}

// block returns what follows a key's colon or a dash.
func (g *generator) block(t *tree, indent string, onDash bool) string {
	alias, anchor := g.reuse(t)
	inner := indent + strings.Repeat(" ", g.step)
	switch {
	case alias != "" && t.keys != nil && g.IntN(3) == 0:
		return g.comment() + inner + "<<: " + pick(g, alias, "["+alias+"]") + g.comment()
	case alias != "":
		return " " + alias + g.comment()
	case t.scalar == "null":
		return pick(g, "", " null", " ~") + g.comment()
	case strings.HasSuffix(t.scalar, `\n"`) && g.IntN(4) > 0:
		content, _ := strconv.Unquote(t.scalar)
		return pick(g, " |", " |+") + g.comment() + inner + strings.Join(slices.Collect(strings.Lines(content)), inner)
	case len(t.items) == 0 || g.IntN(8) == 0:
		return anchor + " " + g.flow(t, pick(g, " ", "\n"+inner)) + g.comment()
	case onDash && anchor == "":
		return " " + strings.TrimLeft(g.entries(t, indent+"  "), " ")
	case t.keys == nil && !onDash:
		inner = pick(g, indent, inner)
	}
	return anchor + g.comment() + g.entries(t, inner)
}

func (g *generator) flow(t *tree, gap string) string {
	if len(t.items) == 0 {
		if word := strings.Trim(t.scalar, `"`); len(word) > 2 && !strings.ContainsAny(word, `\:-`) && word != "9090" {
			return pick(g, word, t.scalar, strings.ReplaceAll(t.scalar, `"`, "'"))
		}
		return t.scalar + t.brackets
	}
	parts := make([]string, len(t.items))
	for i, item := range t.items {
		alias, anchor := g.reuse(item)
		if parts[i] = alias; alias == "" {
			parts[i] = strings.TrimSpace(anchor + " " + g.flow(item, gap))
		}
		if t.keys != nil {
			parts[i] = t.keys[i] + ": " + parts[i]
		}
	}
	return t.brackets[:1] + pick(g, "", gap) + strings.Join(parts, ","+gap) + pick(g, "", "", gap, ",") + t.brackets[1:]
}
