// Draws an experiment's charts with plotly.js, which is fetched once there is something to draw.
(() => {
  "use strict";
  const source = document.currentScript.dataset.plotly;
  const dark = matchMedia("(prefers-color-scheme: dark)");
  const style = (name) => getComputedStyle(document.body).getPropertyValue(name).trim();
  const colour = (series) => style("--arm-" + series.colour);

  // Plotly reads some HTML in labels.
  function label({ name, words }) {
    const letters = [...(words ? `${name}: ${words}` : name)];
    const short = letters.length > 36 ? letters.slice(0, 35).join("") + "…" : letters.join("");
    const plain = short.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
    return `\u2068${plain}\u2069`; // keeps right-to-left text from swapping places with a figure
  }

  function plot(id, traces, x, y, more) {
    const axis = { fixedrange: true, automargin: true, zeroline: false, gridcolor: style("--line") };
    const layout = {
      margin: { l: 4, r: 8, t: 6, b: 36 },
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      font: { family: style("font-family"), size: 11.5, color: style("--soft") },
      hoverlabel: {
        bgcolor: style("--card"),
        bordercolor: style("--edge"),
        font: { color: style("--text") },
        namelength: -1,
      },
      hovermode: "x unified",
      hoverdistance: -1,
      dragmode: false,
      showlegend: false,
      xaxis: {
        ...axis,
        showgrid: false,
        nticks: 6,
        tickangle: 0,
        ticks: "outside",
        tickcolor: style("--line"),
        linecolor: style("--line"),
        spikethickness: -2,
        spikecolor: style("--edge"),
        ...x,
      },
      yaxis: { ...axis, nticks: 6, ticklabelstandoff: 4, ...y },
      ...more,
    };
    Plotly.react(id, traces, layout, { displayModeBar: false, responsive: true });
  }

  const ticks = (format) => ({ hoverformat: format, tickformat: format.endsWith("%") ? ".4~%" : ",.13~r" });
  const middle = ([start, end]) => new Date((start + end) / 2);
  const timeAxis = (spans) => ({
    type: "date",
    nticks: 4,
    tickformatstops: [{ dtickrange: [null, 59999], value: "%H:%M:%S\n%b %-d, %Y" }],
    hoverformat: "%e %b %Y, %H:%M",
    range: [new Date(spans[0][0]), new Date(spans.at(-1)[1])],
  });
  const gapBefore = (spans, i) => (i && spans[i - 1][1] < spans[i][0] ? [spans[i - 1][1], spans[i][0]] : null);

  function gapLabels(spans) {
    const wide = (gap) => gap && gap[1] - gap[0] > (spans.at(-1)[1] - spans[0][0]) / 4;
    const gaps = spans.map((_, i) => gapBefore(spans, i)).filter(wide);
    return gaps.map((gap) => ({ text: "No traffic", x: middle(gap), y: 0.5, yref: "paper", showarrow: false }));
  }

  function drawBeliefs({ series, format }) {
    const traces = series.filter((each) => each.belief).reverse().map((each) => ({
      ...each.belief,
      name: label(each),
      mode: "lines",
      line: { color: colour(each), width: 2 },
      fill: "tozeroy",
      fillcolor: colour(each) + (each === series[0] ? "38" : "16"),
      hoverinfo: "x+name",
    }));
    const rangemode = traces.every(({ x }) => x[0] >= 0) ? "nonnegative" : "normal";
    plot("beliefs", traces, { ...ticks(format), rangemode }, { visible: false, range: [0, 1.04] }, { hovermode: "closest" });
  }

  function drawShares({ series, spans }) {
    // Among very many arms, the charted ones would be a sliver under all the others.
    const others = series.find((each) => each.colour === "others");
    const charted = others ? 1 - Math.min(...others.share) : 1;
    const top = charted > 0 && charted < 0.4 ? 1.3 * charted : 1;
    const traces = series.map((each) => ({
      type: "bar",
      x: spans.map(middle),
      width: spans.map(([start, end]) => end - start),
      y: each.share,
      name: label(each),
      marker: { color: colour(each), line: { color: colour(each), width: 0.5 } },
    }));
    const more = { barmode: "stack", annotations: gapLabels(spans) };
    plot("shares", traces, timeAxis(spans), { range: [0, top], ...ticks(".1%") }, more);
  }

  function drawRates({ series, spans, format }) {
    const line = document.querySelector("[name=line]:checked").value;
    const broken = (values) => values.flatMap((value, i) => (gapBefore(spans, i) ? [null, value] : [value]));
    const traces = series.toReversed().map((each) => ({
      x: broken(spans.map(middle)),
      y: broken(each[line]),
      name: label(each),
      mode: "lines+markers",
      line: each.colour === "others" ? { color: style("--edge"), dash: "dot" } : { color: colour(each) },
      marker: { size: spans.length > 5 ? 4 : 8 },
      cliponaxis: false,
    }));
    const values = series.flatMap((each) => each[line]);
    const y = { ...ticks(format), rangemode: format.endsWith("%") ? "tozero" : "normal" };
    if (!values.some(Boolean)) y.range = [0, format.endsWith("%") ? 0.01 : 1];
    else if (y.rangemode === "normal" && values.every((value) => value >= 0)) y.rangemode = "nonnegative";
    plot("rates", traces, timeAxis(spans), y, { annotations: gapLabels(spans) });
  }

  function drawLift({ lift }) {
    if (!lift) return;
    const [times, gains, lows, highs] = [0, 1, 2, 3].map((i) => lift.points.map((point) => point[i]));
    const x = times.map((time) => new Date(time));
    const accent = style("--accent");
    const edge = { x, mode: "lines", line: { width: 0, color: accent } };
    const traces = [
      { ...edge, y: lows, name: "At least" },
      { ...edge, y: highs, name: "At most", fill: "tonexty", fillcolor: accent + "30" },
      { x, y: gains, name: "Estimate", mode: "lines", line: { color: accent } },
    ];
    if (x.length === 1) {
      const error_y = { array: [highs[0] - gains[0]], arrayminus: [gains[0] - lows[0]] };
      Object.assign(traces[2], { mode: "markers", error_y });
    }
    const span = [Math.min(x[0], x.at(-1) - 10000), +x.at(-1) + (x.length === 1) * 10000];
    const y = { ...ticks(lift.format), rangemode: "tozero", zeroline: true, zerolinecolor: style("--edge") };
    plot("lifts", traces, timeAxis([span]), y);
  }

  const RETRY = 5000;
  let library, drawn;

  // Settles only once the library has come.
  function load(loaded) {
    const script = Object.assign(document.createElement("script"), { src: source });
    script.onload = script.onerror = () => {
      document.getElementById("no-charts").hidden = Boolean(window.Plotly);
      if (window.Plotly) return loaded();
      script.remove();
      setTimeout(load, RETRY, loaded);
    };
    document.head.append(script);
  }

  async function draw() {
    const text = document.getElementById("chart-data").textContent;
    const data = JSON.parse((drawn = text));
    document.getElementById("charts").hidden = !data;
    document.getElementById("lift-figure").hidden = !data?.lift;
    if (!data?.spans.length) return;
    await (library ??= new Promise(load));
    for (const chart of [drawBeliefs, drawShares, drawRates, drawLift]) chart(data);
  }

  document.addEventListener("refreshed", () => {
    if (document.getElementById("chart-data").textContent !== drawn) draw();
  });
  document.getElementById("charts").addEventListener("change", draw);
  dark.addEventListener("change", draw);
  draw();
})();
