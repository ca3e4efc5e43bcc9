//! The PCI address, by which every source's devices are joined.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

/// Ordered as the bus is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PciAddress {
    domain: u32,
    location: u16,
}

impl PciAddress {
    /// `location` is `bus << 8 | device << 3 | function`.
    pub fn new(domain: u32, location: u16) -> Self {
        Self { domain, location }
    }

    /// The address with function 0, and the function that it had.
    pub fn split_function(self) -> (Self, u16) {
        (Self::new(self.domain, self.location & !7), self.location & 7)
    }
}

impl FromStr for PciAddress {
    type Err = ();

    /// Reads `0000:05:00.0`, or `05:00.0` as lspci prints it.
    fn from_str(text: &str) -> Result<Self, ()> {
        let hex = |digits: &str, most: u32| {
            let plain = digits.bytes().all(|digit| digit.is_ascii_hexdigit());
            u32::from_str_radix(digits, 16).ok().filter(|&number| plain && number <= most).ok_or(())
        };
        let (rest, function) = text.split_once('.').ok_or(())?;
        let (rest, device) = rest.rsplit_once(':').ok_or(())?;
        let (domain, bus) = rest.split_once(':').unwrap_or(("0", rest));
        let location = hex(bus, 0xff)? << 8 | hex(device, 0x1f)? << 3 | hex(function, 7)?;
        Ok(Self::new(hex(domain, u32::MAX)?, location as u16))
    }
}

impl fmt::Display for PciAddress {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { domain, location } = self;
        let [bus, slot] = location.to_be_bytes();
        let digit = |number: u8| b"0123456789abcdef"[usize::from(number & 0xf)];
        // Padded numbers are slow to format, and each XGMI link has an address.
        let rest = [b':', digit(bus >> 4), digit(bus), b':', digit(slot >> 7), digit(slot >> 3), b'.', digit(slot & 7)];
        if *domain == 0 { out.write_str("0000") } else { write!(out, "{domain:04x}") }?;
        out.write_str(str::from_utf8(&rest).map_err(|_| fmt::Error)?)
    }
}

impl Serialize for PciAddress {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for PciAddress {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from)?.parse().map_err(|()| D::Error::custom("not a PCI address"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_address_reads_back_in_either_case() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let address = PciAddress::new(random.u32(..0x2_0000), random.u16(..));
            assert_eq!(address.to_string().parse(), Ok(address));
            assert_eq!(address.to_string().to_uppercase().parse(), Ok(address));
        }
    }

    #[test]
    fn the_domain_is_optional_and_the_rest_is_not() {
        assert_eq!("c1:00.0".parse::<PciAddress>().unwrap().to_string(), "0000:c1:00.0");
        for text in ["", "module", "05:00", "05:20.0", "100:00.0", "05:00.8", "+5:00.0", "0:0:05:00.0"] {
            assert_eq!(text.parse::<PciAddress>(), Err(()), "{text}");
        }
    }
}
