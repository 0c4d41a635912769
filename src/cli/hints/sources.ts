import type { Hints } from './types.ts';

export const sources: Hints = {
  CodeNotAllowed: ({ file = '' }) => ({
    hint: /^(oci|https?):\/\//.test(file)
      ? `--allow-repository ${file} allows this chart; a shorter URL allows every chart under that URL`
      : '--allow-code trusts the repository with all the rights of this process',
  }),
  ComponentDisabled: "an apply without -c prunes the component's objects",
  GitNotFound: ({ message }) => ({ message: message.replace('fetching', '--git') }),
  HelmHook: "turn it off in the chart's values, or pass --skip-hooks, or change `helm.hooks` on the component",
  InvalidAppName: 'give one with -a: lower-case letters, digits and dashes',
  LockedChartChanged: ({ hint }) =>
    hint ? { hint: hint.replace('update the lock', 'run `trueup lock --update`') } : {},
  NotAnObject: "if this file holds a chart's values, pass it with --values",
  RenderFailed: ({ hint = '' }) => {
    const option = /^set `kustomize\.(\w+)`/.exec(hint)?.[1];
    return option ? { hint: `pass ${option === 'helmCharts' ? '--helm-charts' : '--files-above'}, or ${hint}` } : {};
  },
  SourceIsUrl: 'download it first, or pipe it to -f -',
};
