/** Only the writer needs js-yaml, which most commands do not load. */
export const loadYamlWriter = () => import('./write.ts');
