import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { folder, generatedFiles } from './files';

for (const [name, text] of generatedFiles()) {
  writeFileSync(join(folder, name), text);
}
