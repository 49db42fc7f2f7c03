// Which hot spot each voxel belongs to. This is `climb` and `flood` of measuring/flooding.py, which explains them.
// tests/report/test_spots.py holds the two to the same voxels.
import { settings } from "./page.js";

const { bodyShare, coolerAbove, hotterAbove, shallowValley, deepValley } = settings.growing;

// `values` run from the hottest down. `entries` is the grid with a margin, in which each lies at its one of `places`.
export function flood({ values, places, entries, steps }, share, isMarked) {
  const count = isMarked.length;
  const [summit, body] = [new Int32Array(values.length), new Int32Array(values.length)];
  for (let voxel = 0; voxel < values.length; voxel++) {
    let hottest = voxel;
    for (let n = 0; n < steps.length; n++) hottest = Math.min(hottest, entries[places[voxel] + steps[n]]);
    summit[voxel] = hottest === voxel ? voxel : summit[hottest];
    if (values[voxel] >= bodyShare * values[summit[voxel]]) body[summit[voxel]]++;
  }
  function top(voxel) {
    let found = voxel;
    while (summit[found] !== found) found = summit[found];
    summit[voxel] = found;
    return found;
  }

  const [above, isParted, isShoulder] = [new Int32Array(count), new Uint8Array(count), new Uint8Array(count)];
  const [toHotter, toCooler] = [0, 1].map(() => new Float32Array(count).fill(-Infinity));
  for (let voxel = 0; voxel < count; voxel++) {
    const value = values[voxel];
    above[top(voxel)]++;
    for (let n = 0; n < steps.length; n++) {
      const neighbour = entries[places[voxel] + steps[n]];
      if (neighbour > voxel || summit[neighbour] === summit[voxel]) continue;
      const first = top(voxel);
      const second = top(neighbour);
      if (first === second) continue;
      const hotter = Math.min(first, second);
      const cooler = Math.max(first, second);
      const isBulky = above[cooler] >= coolerAbove * body[cooler];
      const standsOut = value < (isBulky ? shallowValley : deepValley) * values[cooler];
      const isBeyond = value < share * values[hotter];
      if (!isShoulder[cooler]) {
        isParted[cooler] |= standsOut && (isBeyond || above[hotter] >= hotterAbove * body[hotter]);
        isShoulder[cooler] = isBeyond && !isParted[cooler];
      }
      if (isParted[cooler] || isBeyond || (isMarked[hotter] && isMarked[cooler])) {
        toHotter[cooler] = Math.max(toHotter[cooler], value);
        toCooler[hotter] = Math.max(toCooler[hotter], value);
        continue;
      }
      summit[cooler] = hotter;
      above[hotter] += above[cooler];
      body[hotter] += body[cooler];
      isMarked[hotter] |= isMarked[cooler];
    }
  }
  for (let voxel = 0; voxel < count; voxel++) summit[voxel] = summit[summit[voxel]];
  return { summit: summit.subarray(0, count), valleys: [toHotter, toCooler], isShoulder };
}
