"""Fit a Parquet data set batch by batch. Run it again after a crash and it resumes."""

import argparse
import itertools
from pathlib import Path

import gramfit as gf
import pyarrow.dataset
from tqdm import tqdm

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", help="a Parquet file, or a folder of them")
parser.add_argument("target", help="the column to predict from all the others")
parser.add_argument("--checkpoint", type=Path, default=Path("checkpoint.npz"))
parser.add_argument("--batch-size", type=int, default=100_000)
parser.add_argument("--save-every", type=int, default=10, metavar="BATCHES")
args = parser.parse_args()

moments = gf.Moments.load(args.checkpoint) if args.checkpoint.exists() else gf.Moments()
# Without weights or decay the count is the position in the data, so one file is the whole state.
done = int(moments.count)
dataset = pyarrow.dataset.dataset(args.data)
numbers = itertools.count(1)
with tqdm(total=dataset.count_rows(), initial=done, unit=" rows", unit_scale=True) as progress:
    for fragment in sorted(dataset.get_fragments(), key=lambda fragment: fragment.path):
        if done >= (rows := fragment.count_rows()):
            done -= rows
            continue
        for batch in fragment.to_batches(batch_size=args.batch_size):
            table = pyarrow.Table.from_batches([batch.slice(min(done, len(batch)))])
            done = max(0, done - len(batch))
            moments.update(table.drop_columns(args.target), table.select([args.target]))
            progress.update(len(table))
            if next(numbers) % args.save_every == 0:
                moments.save(args.checkpoint)
moments.save(args.checkpoint)
print(moments.least_squares().summary())
