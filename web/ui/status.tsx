import { Icon, type IconName } from './icon.tsx';

export type Tone = 'good' | 'bad' | 'warn' | 'busy' | 'quiet';

/** How a state is shown: always a word and a shape, besides a colour. */
export interface Look {
  readonly label: string;
  readonly icon: IconName;
  readonly tone: Tone;
}

export function Status({ look: { label, icon, tone }, pill = false }: { look: Look; pill?: boolean }) {
  return (
    <span class={`status ${tone}${pill ? ' pill' : ''}`}>
      <Icon name={icon} />
      <span>{label}</span>
    </span>
  );
}
