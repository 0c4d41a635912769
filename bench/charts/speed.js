// An unchanged `trueup apply` against an unchanged `helm upgrade`, in turns, as two releases in one sandbox.

import { timed } from '../measure.js';
import { percentile } from '../service.js';
import { HELM, openChart } from './chart.js';

export async function compareSpeed(sandbox, folder, name, runs) {
  const { trueup } = openChart(folder, name, { release: `trueup-${name}` });
  const { helm } = openChart(folder, name, { release: `helm-${name}` });
  const time = async (command) => {
    const { code, stderr, seconds } = await timed(command, { ...sandbox.env, TRUEUP_HELM: HELM });
    if (code !== 0) throw new Error(`${command.join(' ')} exited with ${code}:\n${stderr}`);
    return seconds;
  };
  await time(trueup.install);
  await time([...helm.install, '--skip-crds']);

  const rounds = [];
  for (let round = 0; round <= runs; round++) rounds.push([await time(trueup.install), await time(helm.repeat)]);
  const [ours, theirs] = ['trueup apply', 'helm upgrade'].map((label, side) => {
    // During the first round, the controllers are still busy with the installs.
    const seconds = rounds.slice(1).map((round) => round[side]);
    const median = percentile(seconds, 0.5);
    console.log(`${label}: median ${median.toFixed(2)} s, of ${seconds.map((each) => each.toFixed(2)).join(' ')}`);
    return median;
  });
  console.log(`ratio of the medians: ${(theirs / ours).toFixed(1)}`);
}
