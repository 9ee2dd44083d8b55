"""The supervised default with whole arrays, in raw units. See docs/methods/supervised.md.

Every input is a column of ``X``, in which NaN is a gap. ``centred`` marks those that have a centre,
and ``fitted`` those that least squares takes. It is for streams too short to be reviewed.
"""

import numpy as np
from scipy.special import expit, softmax

LINKS = "logistic", "softmax", "poisson"
STAGES = "filter", "tracker", "averaged", "settled", "tracked", "following", "base"


class Filter:
    def __init__(self, shape, prior, forgetting):
        self.prior, self.forgetting = prior, forgetting
        self.w, self.n = np.zeros(shape), np.zeros(shape)

    def step(self, z, e, h, stiff, norm, sigma, gd):
        """``e``, ``h`` and ``stiff`` are columns, with a row for each class."""
        size = (np.abs(self.w) @ z**2 / (z @ z))[:, None] if gd else np.abs(self.w)
        tau = self.prior / max(norm, 1) + size / (sigma or 1)
        k = z * tau / (1 + tau * self.n)
        delta = 1 / np.sqrt(1 + (stiff * (k @ z)[:, None]) ** 2)
        lost = np.minimum(self.forgetting * h, 1) * np.minimum(z**2, 1)
        self.w, self.n = self.w + delta * e * k, self.n + delta * h * z**2 - lost * self.n


class Member:
    def __init__(self, centred, fitted, loss="squared", classes=1, q=0.5, gd=False, alone=False):
        self.centred, self.fitted = np.r_[False, centred], np.r_[True, fitted]
        self.loss, self.q, self.gd, self.alone, self.link = loss, q, gd, alone, loss in LINKS
        d, self.prior = len(self.centred), 10 if self.link else 1
        self.solves = classes == 1 and not alone
        self.filters = {
            "filter": Filter((classes, d), self.prior, 0),
            "tracker": Filter((classes, d), self.prior / 5, 0.04),
        }
        self.c, self.first, self.count, self.s, self.m, self.beta, self.born = np.zeros((7, d))
        self.weighted = np.zeros((classes, d))
        self.base, self.echo, self.last_lead, self.counts = np.zeros((4, classes))
        self.noise = dict.fromkeys(STAGES, float(self.link))
        self.share = {"averaged": 0.5, "settled": 0.5 * self.solves, "tracked": 0.5, "following": 0}
        if alone:
            self.share |= {"averaged": 1, "tracked": 1}
        self.bend = dict.fromkeys(self.share, 0)
        self.t = self.norm = self.A = self.V = self.M = self.sizes = self.squares = self.u = 0
        self.uu = self.curvatures = self.moments = self.gamma = self.y0 = 0
        self.due, self.largest = 2, 1

    def learn(self, x, y, u=1.0):
        """Return the default, the settled and the following score from before the step."""
        x, t = np.r_[1, x], self.t
        new = self.centred & (self.count == 0) & ~np.isnan(x)
        self.c[new] = self.first[new] = x[new]
        reach = np.where(
            self.s > 0, np.clip((self.m * self.s) ** 0.5, 8 * self.s, 64 * self.s), np.inf
        )
        a = np.clip(np.nan_to_num(x - self.c), -reach, reach)
        z = np.divide(a, self.s, out=np.zeros(len(a)), where=self.s > 0)
        cells = (a + self.c - self.first)[self.fitted]
        self.is_wild = (np.abs(x - self.c) > 64 * self.s)[self.fitted & (self.s > 0)].any()
        scores, ways, rest = self.scores(z, cells)
        settled, lead = scores["settled"], scores["following"] - scores["settled"]
        B = (max(self.A, 0) + 10 * self.noise["following"] / 1024) * min(t / 128, 1) ** 3
        caution = 0.5 * B / (self.V + 1e-300) + B / (self.M + max(self.V - B, 0) + 1e-300)
        results = np.array([settled + lead / (1 + caution), settled, settled + lead])
        if self.loss == "poisson" and t >= 16:
            results = np.minimum(results, np.log(4 * self.largest))

        z = np.where(self.s > 0, z, np.sign(a))
        self.born[self.s == 0] = t
        self.count += self.centred & ~np.isnan(x)
        self.c += self.centred * a / np.maximum(self.count, 1)
        self.m += np.abs(a)
        self.s += (np.abs(a) - self.s) * np.abs(a) / (self.m + 1e-300)
        if t == 0 and not self.link:
            self.base, self.y0 = self.base + y, y
            scores = {name: score + y for name, score in scores.items()}
        elif not self.link:
            limit = 64 * self.squares / self.sizes if self.sizes else np.inf
            gap = np.clip(y - self.base[0], -limit, limit)
            y, self.sizes, self.squares = (
                self.base[0] + gap,
                self.sizes + abs(gap),
                self.squares + gap**2,
            )
        self.step(scores, ways, z, y, u, cells, rest)

        rho, margin = 8 / (t + 8), settled - scores["base"] * (t > 0)
        self.A += (lead @ self.last_lead - self.A) * max(rho, 1 / 1024)
        self.V += (lead @ lead - self.V) * max(rho, 1 / 1024)
        self.M += (margin @ margin - self.M) * rho
        self.last_lead, self.t, self.largest = lead, t + 1, max(self.largest, y)
        return results

    def scores(self, z, cells):
        w, tracker = self.filters["filter"].w, self.filters["filter" if self.alone else "tracker"].w
        # The weights from before row t count in proportion to (t + 1)**3 - t**3.
        newest = (self.t + 1) ** 3 - self.t**3
        mean = (self.weighted + newest * w) / ((self.t + 1) ** 3 - self.born**3)
        rest = (mean @ (z * ~self.fitted))[0]
        scores = {
            "base": self.base,
            "filter": self.base + w @ z,
            "tracker": self.base + tracker @ z,
        }
        solved = self.y0 + self.beta[self.fitted] @ cells + (1 + self.gamma) * rest
        goals = {"averaged": self.base + mean @ z, "settled": solved, "tracked": scores["tracker"]}
        score, ways = self.base, {}
        for name, share in self.share.items():
            ways[name] = goals[name] - score if name in goals else self.echo
            score = scores[name] = score + share * ways[name]
        self.weighted = (self.weighted + newest * w) * (self.s > 0)
        return scores, ways, rest

    def judge(self, name, score, y):
        """Return the errors, the curvatures, and those that damp a step."""
        if self.link:
            p = {"logistic": expit, "softmax": softmax, "poisson": np.exp}[self.loss](score)
            p = np.minimum(p, 4 * self.largest) if self.t >= 16 else p
            e = (np.arange(len(p)) == y if self.loss == "softmax" else y) - p
            h = p if self.loss == "poisson" else p * (1 - p)
            return e, h, np.maximum(h, 0.2 * np.abs(e))
        r = e = y - score
        if self.loss != "squared" and self.noise[name]:
            e = np.clip(r, -1.5 * self.noise[name] ** 0.5, 1.5 * self.noise[name] ** 0.5)
        self.noise[name] += (e[0] ** 2 - self.noise[name]) * 8 / (self.t + 8)
        sigma = self.noise[name] ** 0.5
        if self.loss == "quantile":
            g = (self.q - (r < 0)) / (self.q * (1 - self.q)) ** 0.5
            return g * sigma, np.abs(g), np.abs(g) ** 0.75
        h = e / r if r[0] else np.ones(1)
        return e, h, h

    def step(self, scores, ways, z, y, u, cells, rest):
        self.u, self.uu, rho = self.u + u, self.uu + u * u, 8 / (self.t + 8)
        self.counts += u * (np.arange(len(self.counts)) == y if self.loss == "softmax" else y)
        weight = u * self.u / self.uu
        weight /= max(1, self.counts[0] / self.u) if self.loss == "poisson" else 1
        self.norm += (z @ z - self.norm) * rho
        judged = {name: self.judge(name, scores[name], y) for name in STAGES}
        for name, own in self.filters.items():
            signals = (weight * part[:, None] for part in judged[name])
            own.step(z, *signals, self.norm, self.noise[name] ** 0.5, self.gd)
        for name, way in ways.items():
            if not self.alone and (name != "settled" or self.solves):
                self.adjust(name, way, *judged[name][:2], y, weight, rho)
        self.echo = judged["tracked"][0]
        self.echo = np.clip(weight * self.echo, -1, 1) if self.link else self.echo
        if self.solves:
            e, h, stiff = judged["settled"]
            h = stiff[0] if self.link else h[0]
            goal = scores["settled"][0] + e[0] / h - self.y0 - rest
            self.fit(np.r_[cells, rest, goal], weight * h * (not self.is_wild))
        one = self.uu / self.u
        if self.link:
            others = self.u - self.counts * (self.loss == "logistic")
            self.base = np.log((self.counts + one) / (others * (self.loss != "softmax") + one))
        else:
            self.curvatures += u * judged["base"][1][0]
            self.base = self.base + u * judged["base"][0] / self.curvatures

    def adjust(self, name, way, e, h, y, weight, rho):
        bend = h @ way**2
        if self.loss == "softmax":
            p = (np.arange(len(e)) == y) - e
            bend = p @ way**2 - (p @ way) ** 2
        fading = max(rho, 1 / 1024) if name in ("tracked", "following") else rho
        self.bend[name] *= 1 - fading
        self.bend[name] += weight * max(bend, 0.2 * self.link * abs(e @ way))
        change = weight * (e @ way) / (self.bend[name] + 10 * self.noise[name] + 1e-300)
        most = np.inf if self.link and name in ("averaged", "following") else 1
        self.share[name] = np.clip(self.share[name] + change, 0, most)

    def fit(self, row, weight):
        self.moments = self.moments + weight * np.outer(row, row)
        if self.t + 1 < self.due:
            return
        self.due += 1 + self.due // 8
        s, noise = self.s[self.fitted], self.noise["settled"]
        sizes = np.abs(self.beta[self.fitted]) * s
        if self.gd and s[1:].any():
            sizes[:] = sizes[1:][s[1:] > 0].mean()
        tau = self.prior / max(self.norm, 1) + sizes / (noise**0.5 or 1)
        ridge = np.r_[0, np.where(s > 0, s**2 / tau, 1e30)[1:], 10 * noise + 1e-20]
        found = np.linalg.solve(self.moments[:-1, :-1] + np.diag(ridge), self.moments[:-1, -1])
        self.beta[self.fitted], self.gamma = found[:-1], found[-1]


def run(X, y, weights=None, *, centred=None, fitted=None, **settings):
    """Return the scores by row, output and class: the default, the settled and the following."""
    every = np.ones(X.shape[1], bool)
    masks = [every if mask is None else np.array(mask) for mask in (centred, fitted)]
    member, scores = Member(*masks, **settings), []
    for x, target, u in zip(X, y, np.ones(len(y)) if weights is None else weights, strict=True):
        scores.append(member.learn(x, target, u))
    return np.array(scores)
