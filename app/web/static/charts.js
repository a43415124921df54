// Draws an experiment's charts with plotly.js, which is fetched once there is something to draw.
(() => {
  "use strict";
  const source = document.currentScript.dataset.plotly;
  const dark = matchMedia("(prefers-color-scheme: dark)");
  const style = (name) => getComputedStyle(document.body).getPropertyValue(name).trim();
  const colour = (series) => style("--arm-" + series.colour);

  // Plotly reads some HTML in labels.
  function label({ name }) {
    const letters = [...name];
    const short = letters.length > 28 ? letters.slice(0, 27).join("") + "…" : name;
    const plain = short.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
    return `\u2068${plain}\u2069`; // keeps right-to-left text from swapping places with a figure
  }

  function plot(id, traces, x, y, hovermode) {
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
      hovermode,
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
    };
    Plotly.react(id, traces, layout, { displayModeBar: false, responsive: true });
  }

  const ticks = (format) => ({ hoverformat: format, tickformat: format.endsWith("%") ? ".4~%" : ",.13~r" });
  const TIME = { type: "date", hoverformat: "%e %b %Y, %H:%M" };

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
    plot("beliefs", traces, ticks(format), { visible: false, range: [0, 1.04] }, "closest");
  }

  function drawShares({ series, times }) {
    // Among very many arms, the charted ones would be a sliver under all the others.
    const others = series.find((each) => each.colour === "others");
    const charted = others ? 1 - Math.min(...others.share) : 1;
    const top = charted > 0 && charted < 0.4 ? 1.3 * charted : 1;
    const traces = series.map((each) => ({
      x: times,
      y: [each.share[0], ...each.share].map((share) => Math.min(share, top)),
      customdata: [each.share[0], ...each.share],
      hovertemplate: "%{customdata:.2~%}",
      name: label(each),
      stackgroup: "all",
      mode: "lines",
      line: { color: colour(each), width: 1 },
      fillcolor: colour(each) + "d0",
    }));
    plot("shares", traces, TIME, { range: [0, top], ...ticks(".1%") }, "x unified");
  }

  function drawRates({ series, times, format }) {
    const line = document.querySelector("[name=line]:checked").value;
    const traces = series.toReversed().map((each) => ({
      x: times.slice(1),
      y: each[line],
      name: label(each),
      mode: line === "recent" || each[line].filter((y) => y !== null).length < 3 ? "lines+markers" : "lines",
      line: each.colour === "others" ? { color: style("--edge"), dash: "dot" } : { color: colour(each) },
      marker: { size: 5 },
      cliponaxis: false,
    }));
    const y = { ...ticks(format), rangemode: format.endsWith("%") ? "tozero" : "normal" };
    plot("rates", traces, { ...TIME, range: [times[0], times.at(-1)] }, y, "x unified");
  }

  let library, drawn;
  const load = () =>
    new Promise((onload) => {
      document.head.append(Object.assign(document.createElement("script"), { src: source, onload }));
    });

  async function draw() {
    const text = document.getElementById("chart-data").textContent;
    const data = JSON.parse((drawn = text));
    document.getElementById("charts").hidden = !data;
    if (!data) return;
    await (library ??= load());
    // An axis needs some length, even if everything happened at once.
    data.times[0] = Math.min(data.times[0], data.times.at(-1) - 10000);
    data.times = data.times.map((time) => new Date(time));
    for (const chart of [drawBeliefs, drawShares, drawRates]) chart(data);
  }

  document.addEventListener("refreshed", () => {
    if (document.getElementById("chart-data").textContent !== drawn) draw();
  });
  document.getElementById("charts").addEventListener("change", draw);
  dark.addEventListener("change", draw);
  draw();
})();
