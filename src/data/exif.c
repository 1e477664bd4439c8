/* The one EXIF field that decoding needs. */
#include <libexif/exif-data.h>
#include <string.h>

#include "base/sizes.h"
#include "data/image_format.h"

int exif_orientation(const void *block, size_t size) {
    Buffer prefixed = {};
    Error ignored;
    ExifData *exif = nullptr;
    if (buffer_append(&prefixed, EXIF_PREFIX, sizeof EXIF_PREFIX, &ignored) &&
        buffer_append(&prefixed, block, MIN(size, UINT16_MAX), &ignored))
        exif = exif_data_new_from_data(prefixed.data, (unsigned)prefixed.size);
    buffer_free(&prefixed);
    if (!exif)
        return UPRIGHT;
    const ExifEntry *entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    int orientation = entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2
                          ? exif_get_short(entry->data, exif_data_get_byte_order(exif))
                          : UPRIGHT;
    exif_data_unref(exif);
    return orientation >= 1 && orientation <= 8 ? orientation : UPRIGHT;
}

void exif_orientation_block(uint8_t block[ORIENTATION_BLOCK_BYTES], int orientation) {
    /* A big-endian TIFF header, and a directory of one entry: tag 0x112, one short. */
    const uint8_t fields[ORIENTATION_BLOCK_BYTES] = {
        'M', 'M', 0, 42, 0, 0, 0, 8, 0, 1, 0x01, 0x12, 0, 3, 0, 0, 0, 1, 0, (uint8_t)orientation};
    memcpy(block, fields, sizeof fields);
}
